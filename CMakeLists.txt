cmake_minimum_required(VERSION 3.22)
project(tilewright LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(TILEWRIGHT_TESTS "Build the C++ tests" OFF)
option(TILEWRIGHT_PYTHON "Build the Python extension" OFF)

if(TILEWRIGHT_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()

include(cmake/libraries.cmake)

tilewright_library(ir)
tilewright_library(triton USES ir)
tilewright_library(cpu USES ir)
tilewright_library(sim)
tilewright_library(runtime)
tilewright_library(layout)
tilewright_library(analysis USES ir)
tilewright_library(passes USES analysis)
tilewright_library(tileir USES analysis)
tilewright_library(schedule USES passes layout)
tilewright_library(cuda USES schedule)
tilewright_library(translate)
tilewright_library(julia USES ir)

add_library(tw_compile STATIC src/compile.cpp src/compile_tile.cpp)
tilewright_compile_as_one(tw_compile 1)
target_link_libraries(tw_compile PUBLIC tw_tileir tw_cuda tw_schedule tw_passes tw_ir)

if(TILEWRIGHT_PYTHON)
  include(cmake/extension.cmake)
endif()
