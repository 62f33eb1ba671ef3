cmake_minimum_required(VERSION 3.22)
project(tilewright LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(TILEWRIGHT_TESTS "Build the C++ tests" OFF)

include(cmake/libraries.cmake)

tilewright_library(ir)
tilewright_library(triton USES ir)
tilewright_library(cpu USES ir)
tilewright_library(sim)
tilewright_library(runtime)
tilewright_library(layout)
tilewright_library(analysis USES ir)
tilewright_library(passes USES analysis)
tilewright_library(schedule USES passes layout)
tilewright_library(cuda USES schedule)
