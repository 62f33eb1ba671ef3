"""`tilewright compile --emit c`: a kernel with its variants and its launcher, as source for a C program."""
