# Each target is one translation unit, because GoogleTest's headers are slow to compile.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include(googletest.cmake)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# References and testers do the arithmetic, so they are optimised. They are not instrumented: the
# sanitizers are there for the library, whose arguments lie between guard pages in any case.
add_library(recurra_tester OBJECT
  support/array.cc
  support/dtype.cc
  support/target.cc
  support/tensor.cc
  rnn/call.cc
  rnn/case.cc
  rnn/reference.cc
  rnn/tester.cc
  transducer/case.cc
  transducer/reference.cc
  transducer/tester.cc)
target_include_directories(recurra_tester PUBLIC .)
target_link_libraries(recurra_tester PUBLIC recurra)
target_compile_options(recurra_tester
  PUBLIC -Wall -Wextra -Wno-missing-field-initializers -fno-sanitize=all
  PRIVATE -O1)

if(TARGET GTest::gtest_main)
  add_executable(recurra_tests
    base_test.cc
    cpu/isa_test.cc
    cpu/threads_test.cc
    deploy/flat_weights_test.cc
    deploy/frozen_test.cc
    deploy/variants_test.cc
    rnn/features_test.cc
    rnn/independence_test.cc
    rnn/numerics_test.cc
    rnn/reference_test.cc
    rnn/refusals_test.cc
    rnn/shapes_test.cc
    rnn/sizes_test.cc
    transducer/decoder_test.cc
    transducer/refusals_test.cc
    transducer/values_test.cc)
  target_link_libraries(recurra_tests PRIVATE recurra_tester GTest::gtest_main OpenMP::OpenMP_CXX)
  target_compile_options(recurra_tests PRIVATE -O0)
  target_compile_definitions(recurra_tests PRIVATE RECURRA_PROJECT_VERSION="${PROJECT_VERSION}")
  include(runs.cmake)
  add_subdirectory(gpu)
  # The sanitizers bring an allocator of their own.
  if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
    add_executable(recurra_allocation_test deploy/allocation_test.cc)
    target_link_libraries(recurra_allocation_test PRIVATE recurra_tester GTest::gtest_main)
    target_compile_options(recurra_allocation_test PRIVATE -O0)
    add_test(NAME Stream.AllocatesNothing COMMAND recurra_allocation_test)
  endif()
else()
  add_test(NAME GoogleTestIsMissing COMMAND false)
  set_tests_properties(GoogleTestIsMissing PROPERTIES SKIP_RETURN_CODE 1)
  message(WARNING "The C++ tests will be skipped: install GoogleTest, or set "
    "RECURRA_GOOGLETEST_SOURCE to the googletest folder of its sources.")
endif()

# Instrumenting kernels is slow, and of no use if this machine cannot run them.
file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512vl LIMIT_COUNT 1)
if(TARGET recurra_avx512 AND CMAKE_CXX_FLAGS MATCHES "sanitize" AND NOT has_avx512)
  target_compile_options(recurra_avx512 PRIVATE -fno-sanitize=all)
endif()

# Installs the library, then builds and runs the C example against that copy alone.
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
  add_test(NAME CExample.Install
    COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
  add_test(NAME CExample.BuildAndRun
    COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/c example
      --build-generator ${CMAKE_GENERATOR} --build-makeprogram ${CMAKE_MAKE_PROGRAM}
      --build-options -DCMAKE_PREFIX_PATH=${prefix} "-DCMAKE_C_FLAGS=-Wall -Wpedantic -Werror"
      --test-command train_gru)
  set_tests_properties(CExample.Install PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(CExample.BuildAndRun PROPERTIES FIXTURES_REQUIRED installed)
  add_test(NAME CExample.Stream COMMAND ${CMAKE_CURRENT_BINARY_DIR}/example/stream_calls)
  set_tests_properties(CExample.BuildAndRun PROPERTIES FIXTURES_SETUP examples)
  set_tests_properties(CExample.Stream PROPERTIES FIXTURES_REQUIRED examples)
endif()
