file(GLOB torch_files CONFIGURE_DEPENDS torch/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_files})
set(embedded_files "")
foreach(path ${torch_files})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND embedded_files "{\"${name}\", R\"opscope(${text})opscope\"},\n")
endforeach()
configure_file(hook_sources.cpp.in hook_sources.cpp @ONLY)

opscope_library(hooks
  compiler.cpp hook_cache.cpp hook_loader.cpp libtorch.cpp operators.cpp ${CMAKE_CURRENT_BINARY_DIR}/hook_sources.cpp
  USES opscope_recording ${CMAKE_DL_LIBS})
