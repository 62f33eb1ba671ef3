# The Python extension, tilewright._C.
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/bindings/*.cpp)
if(SKBUILD_SABI_COMPONENT)
  # The quick path reads tuples and methods in place and replaces a type's slot, which the stable ABI hides.
  list(FILTER sources EXCLUDE REGEX "/quick_[a-z]+\\.cpp$")
  set(abi STABLE_ABI)
endif()
nanobind_add_module(_C ${abi} NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
tilewright_compile_as_one(_C 2)
target_link_libraries(_C PRIVATE tw_compile tw_triton tw_cpu tw_sim tw_runtime tw_translate tw_julia)
install(TARGETS _C LIBRARY DESTINATION tilewright)
