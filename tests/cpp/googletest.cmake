# Provides GTest::gtest_main from an installed library or, as a cross build needs, from the sources
# in Debian's googletest package, installed or unpacked under build/googletest.
find_package(GTest QUIET)
if(TARGET GTest::gtest_main)
  return()
endif()

find_path(RECURRA_GOOGLETEST_SOURCE src/gtest-all.cc NO_CMAKE_FIND_ROOT_PATH
  PATHS /usr/src/googletest/googletest ${PROJECT_SOURCE_DIR}/build/googletest/usr/src/googletest/googletest
  DOC "The googletest folder of GoogleTest's sources")
if(RECURRA_GOOGLETEST_SOURCE)
  add_library(googletest STATIC
    ${RECURRA_GOOGLETEST_SOURCE}/src/gtest-all.cc ${RECURRA_GOOGLETEST_SOURCE}/src/gtest_main.cc)
  target_include_directories(googletest SYSTEM
    PUBLIC ${RECURRA_GOOGLETEST_SOURCE}/include PRIVATE ${RECURRA_GOOGLETEST_SOURCE})
  target_compile_options(googletest PRIVATE -O0 -fno-sanitize=all)
  add_library(GTest::gtest_main ALIAS googletest)
  add_library(GTest::gtest ALIAS googletest)
endif()
