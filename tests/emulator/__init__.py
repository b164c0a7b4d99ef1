"""Runs the real kernels through the real CUDA back end, with only g++.

    with emulate("sm_90", schedule="reverse") as emulator:
        labels = DBSCAN(device="cuda").fit_predict(X)
    print(emulator.counters.launches)

The product reaches CuPy through one function, which `installation` replaces. What it gets instead
is built by `module` from strict arrays (`arrays`, `creation`, `allowed`), a device (`cuda_api`,
`card`, `memory`) and a compiler (`nvrtc`, `toolchain`). That compiler is g++, with the headers in
`include/` for CUDA's built-ins. `kernels` launches the result on the C++ runtime in `runtime/`,
where every CUDA thread is a fiber. `tallies` makes the kernels count their work.
`docs/testing.md` says what this can and cannot see.
"""

from tests.emulator.arrays import DeviceArray
from tests.emulator.installation import Emulator, emulate
from tests.emulator.kernels import KernelError

__all__ = ["DeviceArray", "Emulator", "KernelError", "emulate"]
