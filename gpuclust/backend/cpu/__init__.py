"""The tuned primitives on the host: NumPy, BLAS, and Numba for loops that NumPy cannot vectorise.

Each family of `gpuclust.backend.interface` is the module or package of its name here, and `sparse`
has the loops over sparse rows. Compiled loops release the interpreter lock, and run in slices on
the one pool of `gpuclust.jit.threads`.
"""
