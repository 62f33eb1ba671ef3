# Most of each file's compile time goes to the same standard templates, so one unit builds four times as fast.
# -DCMAKE_UNITY_BUILD=OFF keeps the files apart.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(tw_tileir PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
