tilewright_embed(tw_sim device/types.h support/minifloat.h support/libdevice.h sim/kernel/hardware.h
                 sim/kernel/loops.h sim/kernel/numbers.h sim/kernel/primitives.h
                 sim/kernel/tensor_hardware.h sim/kernel/tensor_primitives.h)
# Unoptimized, the simulator is too slow to use even in a debug build.
target_compile_options(tw_sim PRIVATE -O3)
target_link_libraries(tw_sim PUBLIC ${CMAKE_DL_LIBS})

# The tests' kernels start with the real prelude, but need nothing else of the compiler.
if(TILEWRIGHT_TESTS)
  tilewright_embed(tw_sim device/threads.h device/memory.h device/atomics.h device/copies.h device/matrices.h
                   device/numbers.h device/portable.h device/tensor_memory.h device/tensor_products.h)
  cmake_language(DEFER CALL target_sources test_sim PRIVATE ${PROJECT_SOURCE_DIR}/src/cuda/prelude.cpp ${PROJECT_SOURCE_DIR}/src/cuda/tokens.cpp)
  cmake_language(DEFER CALL target_include_directories test_sim PRIVATE ${PROJECT_BINARY_DIR})
endif()
