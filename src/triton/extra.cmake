# One unit builds faster, as in src/ir. Reading is a small part of a compilation, so it is optimized lightly.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(tw_triton PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_compile_options(tw_triton PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
