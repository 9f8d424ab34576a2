# The GPU backend's tests. One list of sources runs on the emulator, and on a real GPU.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

set(test_sources
  ../rnn/features_test.cc
  ../rnn/numerics_test.cc
  ../rnn/shapes_test.cc
  ../transducer/decoder_test.cc
  ../transducer/values_test.cc
  rnn_test.cc
  streams_test.cc
  targets.cc
  transducer_test.cc)

function(add_gpu_tests name)
  add_executable(${name} ${test_sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE recurra_tester GTest::gtest)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

if(TARGET recurra_gpu)
  add_gpu_tests(recurra_gpu_tests)
  target_link_libraries(recurra_gpu_tests PRIVATE recurra_gpu_runtime)
  add_dependencies(recurra_gpu_tests recurra_gpu)
  add_test(NAME Gpu COMMAND recurra_gpu_tests --gtest_brief=1)
  set_tests_properties(Gpu PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()

# The emulated module has the CUDA module's name. The tests link it, so the library finds it loaded.
file(GLOB_RECURSE kernel_sources ${PROJECT_SOURCE_DIR}/src/gpu/*.cu)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
set_source_files_properties(emulator/fiber.cc PROPERTIES
  COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none" SKIP_UNITY_BUILD_INCLUSION ON)
set(sanitizers -fsanitize=address,bounds,shift,signed-integer-overflow -fno-sanitize-recover=all)

add_library(recurra_gpu_emulator SHARED
  emulator/blas.cc emulator/blocks.cc emulator/devices.cc emulator/fiber.cc emulator/streams.cc)
target_include_directories(recurra_gpu_emulator PUBLIC emulator)
target_link_libraries(recurra_gpu_emulator PRIVATE recurra_options)
target_compile_options(recurra_gpu_emulator PRIVATE -O2)
# Its products read the backend's buffers, and are checked like the backend's own reads.
set_source_files_properties(emulator/blas.cc PROPERTIES
  COMPILE_OPTIONS -fsanitize=address SKIP_UNITY_BUILD_INCLUSION ON)

add_library(recurra_gpu_emulated SHARED)
target_link_libraries(recurra_gpu_emulated PRIVATE recurra_gpu_sources PUBLIC recurra_gpu_emulator)
target_compile_options(recurra_gpu_emulated PRIVATE -O1 -g1 ${sanitizers})
target_link_options(recurra_gpu_emulated PUBLIC ${sanitizers})
set_target_properties(recurra_gpu_emulated PROPERTIES OUTPUT_NAME recurra_cuda)

add_gpu_tests(recurra_gpu_emulated_tests)
target_sources(recurra_gpu_emulated_tests PRIVATE emulated_test.cc)
target_link_libraries(recurra_gpu_emulated_tests PRIVATE recurra_gpu_emulated)
set_target_properties(recurra_gpu_emulator recurra_gpu_emulated recurra_gpu_emulated_tests
  PROPERTIES EXCLUDE_FROM_ALL ON)

# In two shards, and only under `ctest -C emulated-gpu`, since the default build leaves them out. The
# CPU's tile edges and long runs would tell nothing here, slowly.
foreach(shard 0 1)
  add_test(NAME EmulatedGpu.${shard} CONFIGURATIONS emulated-gpu
    COMMAND recurra_gpu_emulated_tests --gtest_brief=1 --gtest_filter=-RnnLarge.*:RnnTiles.*)
  set_tests_properties(EmulatedGpu.${shard} PROPERTIES TIMEOUT 900
    ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard};RECURRA_SWEEP=100")
endforeach()
