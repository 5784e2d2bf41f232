# The sources in torch/ are not compiled here. The library embeds their text, and compiles them at run time against the
# job's own LibTorch.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^torch/")
opscope_library(hooks ${sources} USES opscope_recording ${CMAKE_DL_LIBS})

file(GLOB torch_files CONFIGURE_DEPENDS torch/*)
opscope_embed(opscope_hooks loader/hook_sources.cpp ${torch_files})
