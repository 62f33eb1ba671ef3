# The simulator spends most of a PTX kernel's time here.
target_compile_options(tw_ptx PRIVATE -O2 -fno-math-errno -ffp-contract=off)
