include(${PROJECT_SOURCE_DIR}/cmake/cuda_headers.cmake)
target_include_directories(tw_runtime SYSTEM PUBLIC ${TILEWRIGHT_NVRTC_INCLUDE})
target_include_directories(tw_runtime PRIVATE ${PROJECT_BINARY_DIR})

# Every launch asks whether it is logged.
target_compile_options(tw_runtime PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O2>)
