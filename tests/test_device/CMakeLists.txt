# A simulated device. Python tests load it through support/toy.py.
add_library(test_device MODULE EXCLUDE_FROM_ALL backend.cpp)
target_link_libraries(test_device PRIVATE opscope_flags opscope_libtorch)
target_compile_options(test_device PRIVATE -O0)
