find_package(Threads REQUIRED)
target_link_libraries(tw_cpu PUBLIC Threads::Threads)

# Buffers are reused for other types, and each IR op rounds once.
target_compile_options(tw_cpu PRIVATE -fno-strict-aliasing -fno-math-errno -ffp-contract=off)

# The loops over elements are worth vectorizing in every kind of build.
set_source_files_properties(src/cpu/elementwise.cpp src/cpu/shapes.cpp src/cpu/memory.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
set_source_files_properties(src/cpu/dot.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

# The other files build faster as one unit, as in src/ir, and gain little from more optimization.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(tw_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_compile_options(tw_cpu PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
