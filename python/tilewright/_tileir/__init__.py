"""CUDA Tile IR: the assembler, stores of cubins, and the arguments of cuTile kernels."""
