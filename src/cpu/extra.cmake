find_package(Threads REQUIRED)
target_link_libraries(tw_cpu PUBLIC Threads::Threads)

# Buffers are reused for other types, and each IR op rounds once.
target_compile_options(tw_cpu PRIVATE -fno-strict-aliasing -fno-math-errno -ffp-contract=off)

# The loops over elements are worth vectorizing in every kind of build.
set_source_files_properties(src/cpu/elementwise.cpp src/cpu/shapes.cpp src/cpu/memory.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
set_source_files_properties(src/cpu/dot.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
