"""`tilewright compare`: a whole program's kernels, on stock Triton and on Tilewright."""
