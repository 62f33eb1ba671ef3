# Only NVIDIA's headers are needed here: the libraries are opened at run time.
include(${PROJECT_SOURCE_DIR}/cmake/cuda_headers.cmake)
target_include_directories(tw_runtime SYSTEM PUBLIC ${TILEWRIGHT_CUDA_INCLUDE} ${TILEWRIGHT_NVRTC_INCLUDE})
target_link_libraries(tw_runtime PUBLIC ${CMAKE_DL_LIBS})

# Every launch runs this code.
target_compile_options(tw_runtime PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O2>)
