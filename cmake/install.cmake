# The programs, the libraries that a trainer links, and a .deb of both.
include(CMakePackageConfigHelpers)

install(TARGETS ${riomaster_programs})
foreach(name base io recordio dataset order protocol client loader)
  set_target_properties(riomaster_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS riomaster_${name} EXPORT riomaster-targets
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(DIRECTORY include/riomaster TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/riomaster)
configure_package_config_file(cmake/riomaster-config.cmake.in riomaster-config.cmake
  INSTALL_DESTINATION ${package})
write_basic_package_version_file(riomaster-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT riomaster-targets NAMESPACE riomaster:: DESTINATION ${package})
install(FILES cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/riomaster-config.cmake
  ${PROJECT_BINARY_DIR}/riomaster-config-version.cmake DESTINATION ${package})
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The riomaster project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Hands training data to trainers that come and go")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
# Only suggested: the programs run without them, and this Boost displaces Debian's default one.
list(PREPEND packages_for_headers g++)
list(JOIN packages_for_headers ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
include(CPack)
