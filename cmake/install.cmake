include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lodc)
install(TARGETS lodc EXPORT lodcTargets)
install(EXPORT lodcTargets NAMESPACE lodc:: DESTINATION ${package_dir})
if(LODC_BUILD_TOOLS)
  install(TARGETS lodc_command)
endif()

# The headers left out are internal, or include a library which users do not need.
install(DIRECTORY ${LODC_LAYERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lodc
  FILES_MATCHING PATTERN "*.h" PATTERN "*-inl.h" EXCLUDE PATTERN "json_support.h" EXCLUDE
  PATTERN export EXCLUDE PATTERN paddle EXCLUDE PATTERN report EXCLUDE)
install(FILES lodc.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lodc)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

write_basic_package_version_file(${PROJECT_BINARY_DIR}/lodcConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/lodcConfig.cmake ${PROJECT_BINARY_DIR}/lodcConfigVersion.cmake DESTINATION ${package_dir})
