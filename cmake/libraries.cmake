set(TILEWRIGHT_WARNINGS -Wall -Wextra -Wno-missing-field-initializers)

# tilewright_compile_as_one(TARGET LEVEL). Most of a file's compile time goes to the same standard templates, so
# one unit for a whole folder builds four times as fast. -DCMAKE_UNITY_BUILD=OFF keeps the files apart.
# An optimized build uses -OLEVEL: the compiler's own passes are a small part of a kernel's compile time.
function(tilewright_compile_as_one target level)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_compile_options(${target} PRIVATE ${TILEWRIGHT_WARNINGS} $<$<CONFIG:Release,RelWithDebInfo>:-O${level}>)
endfunction()

# tilewright_library(FOLDER [USES other...]) builds src/FOLDER as tw_FOLDER, and the GoogleTest files
# in tests/cpp/FOLDER as test_FOLDER. A folder's own extra.cmake may add to its target.
function(tilewright_library folder)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  if(NOT sources)
    add_library(tw_${folder} INTERFACE)
    return()
  endif()
  list(TRANSFORM ARG_USES PREPEND tw_)
  add_library(tw_${folder} STATIC ${sources})
  target_include_directories(tw_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  tilewright_compile_as_one(tw_${folder} 1)
  target_link_libraries(tw_${folder} PUBLIC ${ARG_USES})
  include(${PROJECT_SOURCE_DIR}/src/${folder}/extra.cmake OPTIONAL)
  if(TILEWRIGHT_SANITIZE)
    # To optimize instrumented code takes longer than the tests take to run.
    target_compile_options(tw_${folder} PRIVATE -O0)
  endif()

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cpp/${folder}/*.cpp)
  if(TILEWRIGHT_TESTS AND tests)
    add_executable(test_${folder} ${tests})
    tilewright_compile_as_one(test_${folder} 0)
    target_link_libraries(test_${folder} PRIVATE tw_${folder} GTest::gtest_main)
    add_test(NAME ${folder} COMMAND test_${folder})
    add_dependencies(tests test_${folder})
  endif()
endfunction()

# tilewright_embed(TARGET FILE...) lets TARGET's sources write `#include "embedded/FILE.inc"` for the text
# of src/FILE as a string literal.
function(tilewright_embed target)
  foreach(file ${ARGN})
    set(source ${PROJECT_SOURCE_DIR}/src/${file})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} text)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${file}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR})
endfunction()

if(TILEWRIGHT_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_custom_target(tests)
endif()
