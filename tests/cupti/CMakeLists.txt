# NVIDIA's headers come from Triton's package, which torch installs, or from the CUDA toolkit. If neither is there, the
# tests skip.
find_path(OPSCOPE_CUPTI_HEADERS cupti_activity.h HINTS ${torch_root}/../triton/backends/nvidia/include
  PATHS /usr/local/cuda/include)
if(OPSCOPE_CUPTI_HEADERS)
  add_library(cupti_stand_in MODULE stand_in.cpp)
  target_include_directories(cupti_stand_in SYSTEM PRIVATE ${OPSCOPE_CUPTI_HEADERS})
  target_link_libraries(cupti_stand_in PRIVATE opscope_flags)
  target_compile_options(cupti_stand_in PRIVATE -O0)
  set_target_properties(cupti_stand_in PROPERTIES CXX_VISIBILITY_PRESET default)
  add_dependencies(unit_tests cupti_stand_in)
  target_compile_definitions(unit_tests PRIVATE CUPTI_STAND_IN="$<TARGET_FILE:cupti_stand_in>")
endif()
