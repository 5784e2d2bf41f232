add_library(bench_native MODULE EXCLUDE_FROM_ALL native.cpp)
target_link_libraries(bench_native PRIVATE opscope_flags opscope_libtorch)

add_executable(under_callgrind EXCLUDE_FROM_ALL under_callgrind.c)
target_include_directories(under_callgrind PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(under_callgrind PRIVATE ${CMAKE_DL_LIBS})
