# A wheel holds the whole installation inside the Python package.
if(SKBUILD)
  set(root opscope)
else()
  set(root .)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(opscopeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS opscope_shared opscope_preload LIBRARY DESTINATION ${root}/lib)
install(TARGETS opscope_cli RUNTIME DESTINATION ${root}/bin)
install(TARGETS opscope_witness RUNTIME DESTINATION ${root}/libexec)
install(DIRECTORY include/ DESTINATION ${root}/include)
install(DIRECTORY hooks/torch/ DESTINATION ${root}/share/opscope/torch)
install(FILES cmake/opscopeConfig.cmake ${PROJECT_BINARY_DIR}/opscopeConfigVersion.cmake
        DESTINATION ${root}/lib/cmake/opscope)
if(SKBUILD)
  install(FILES plugin/python/_opscope_autoload.py DESTINATION .)
  install(PROGRAMS $<TARGET_FILE:opscope_launcher> DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME opscope)
endif()
