"""Two small extensions of Numba that the kernels are written in: bundles and vectors."""
