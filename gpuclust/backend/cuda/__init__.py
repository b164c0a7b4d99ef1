"""The CUDA back end: host code for the kernels in `kernels/`. CuPy appears nowhere else.

Each family of `gpuclust.backend.interface` is the module or package of its name, here and in
`kernels/`. Its primitives take the `device.Device` as their first argument.

`device` launches kernels, `structs` checks their arguments against the C++ declarations that
`sources` reads, and `compiler` builds each variant on first use.
"""
