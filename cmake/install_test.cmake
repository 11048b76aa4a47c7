# Installs the library, then builds and runs the C++ examples against it, as a user would.
foreach(example cool_slab multiply train_network)
  add_executable(${example} examples/cpp/${example}.cpp)
  target_link_libraries(${example} PRIVATE indwell indwell_warnings)
  if(INDWELL_SANITIZE)
    add_test(NAME ${example} COMMAND ${example})
  endif()
endforeach()
if(INDWELL_SANITIZE)
  return()
endif()
add_library(tell_story OBJECT examples/cpp/tell_story.cpp)
target_link_libraries(tell_story PRIVATE indwell indwell_warnings)

set(stage ${PROJECT_BINARY_DIR}/install-test)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${stage}/prefix)
add_test(NAME find_package
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp ${stage}/example
                 --build-generator ${CMAKE_GENERATOR} --build-makeprogram ${CMAKE_MAKE_PROGRAM}
                 --build-options -DCMAKE_PREFIX_PATH=${stage}/prefix -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                 --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(find_package PROPERTIES FIXTURES_REQUIRED installed)
