# The library, its headers and the package that find_package(recurra) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/recurra)
write_basic_package_version_file(recurraConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS recurra EXPORT recurra INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/recurra TYPE INCLUDE)
install(EXPORT recurra NAMESPACE recurra:: FILE recurraConfig.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/recurraConfigVersion.cmake DESTINATION ${package_dir})
