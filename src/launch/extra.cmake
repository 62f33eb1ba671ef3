# Only NVIDIA's headers are needed here: the libraries are opened at run time.
include(${PROJECT_SOURCE_DIR}/cmake/cuda_headers.cmake)
target_include_directories(tw_launch SYSTEM PUBLIC ${TILEWRIGHT_CUDA_INCLUDE})
target_link_libraries(tw_launch PUBLIC ${CMAKE_DL_LIBS})

# Every launch runs this code.
target_compile_options(tw_launch PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O2>)

# It also goes, as text, into each exported kernel.
file(GLOB texts RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
  ${CMAKE_CURRENT_LIST_DIR}/*.h ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
list(APPEND texts support/error.h support/launch.h device/types.h)
tilewright_embed(tw_launch ${texts})
list(TRANSFORM texts REPLACE "(.+)" "{\"\\1\",\n#include \"embedded/\\1.inc\"\n},\n")
list(JOIN texts "" table)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/launch_files.inc CONTENT "@table@" @ONLY)
