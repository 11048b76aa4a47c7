include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/indwell)
install(TARGETS indwell EXPORT indwell INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET indwell_cli)
  install(TARGETS indwell_cli)
endif()
install(DIRECTORY include/indwell TYPE INCLUDE)
install(EXPORT indwell NAMESPACE indwell:: FILE indwell-targets.cmake DESTINATION ${package_folder})

write_basic_package_version_file(indwell-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/indwell-config.cmake ${PROJECT_BINARY_DIR}/indwell-config-version.cmake
        DESTINATION ${package_folder})

# The runtime must be of the CUDA release that compiled the kernels, so it travels with them.
if(INDWELL_CUDA)
  file(REAL_PATH ${CUDA_cudart_static_LIBRARY} cuda_runtime)
  set(runtime_folder ${CMAKE_INSTALL_LIBDIR}/indwell)
  install(FILES ${cuda_runtime} DESTINATION ${runtime_folder})
  target_link_libraries(
    indwell INTERFACE $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${runtime_folder}/libcudart_static.a>
                      $<INSTALL_INTERFACE:dl> $<INSTALL_INTERFACE:rt>)
endif()
