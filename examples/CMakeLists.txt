# This target only tells clang-tidy the examples' flags. The tests build the examples against an installed opscope.
add_library(examples OBJECT EXCLUDE_FROM_ALL c/load_plugin.c cpp/plain_server.cpp cpp/profile_mlp.cpp
  tracer/toy_device.c)
target_link_libraries(examples PRIVATE opscope_flags opscope_shared opscope_libtorch)
set_target_properties(examples PROPERTIES UNITY_BUILD OFF)
