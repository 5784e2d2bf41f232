# Defines opscope_libtorch for the tests and benchmarks: the CPU libraries of the torch in OPSCOPE_TEST_PYTHON.
# find_package(Torch) is not used here, because for a CUDA build of torch it insists on a CUDA toolkit.
set(OPSCOPE_TEST_PYTHON python3 CACHE STRING "The Python whose torch the tests link")
execute_process(
  COMMAND ${OPSCOPE_TEST_PYTHON} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0], end='')"
  OUTPUT_VARIABLE torch_root RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
  message(FATAL_ERROR "${OPSCOPE_TEST_PYTHON} has no torch; run `make test`, or set OPSCOPE_TEST_PYTHON")
endif()

add_library(opscope_libtorch INTERFACE)
target_include_directories(opscope_libtorch SYSTEM INTERFACE
  ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
target_compile_definitions(opscope_libtorch INTERFACE NDEBUG)
target_link_libraries(opscope_libtorch INTERFACE ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so)
target_link_options(opscope_libtorch INTERFACE LINKER:--allow-shlib-undefined)
