"""Every primitive as its definition, in plain NumPy: `device="reference"`.

It exists to be read, and for the tuned back ends to be tested against. So it computes full
matrices, prunes nothing, and refuses what is too large for that (`arrays.require_small`). Sparse
rows count as their dense form. It imports neither Numba nor CuPy.
"""
