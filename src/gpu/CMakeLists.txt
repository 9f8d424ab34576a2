# The GPU backend: librecurra_cuda.so or librecurra_rocm.so, which the library loads on first use.
set(RECURRA_GPU none CACHE STRING "The GPU backend to build: cuda, rocm, none, or auto to look")

set(host_sources
  module.cc options.cc products.cc rnn.cc rnn_plan.cc
  steps/backward.cc steps/forward.cc
  transducer/decoder_pass.cc transducer/fused.cc transducer/joint_passes.cc transducer/loss_passes.cc
  vendor/blas.cc vendor/device.cc vendor/session.cc
  ../core/tensor_checker.cc)
set(kernel_sources
  kernels/matrices.cu kernels/sequences.cu
  steps/backward_cells.cu steps/forward_cells.cu
  transducer/decoder.cu transducer/joint.cu transducer/lattice.cu transducer/logits.cu)
list(TRANSFORM host_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(TRANSFORM kernel_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

# The emulator builds the same sources.
add_library(recurra_gpu_sources INTERFACE)
target_sources(recurra_gpu_sources INTERFACE ${host_sources} ${kernel_sources})
target_link_libraries(recurra_gpu_sources INTERFACE recurra_options)
target_compile_definitions(recurra_gpu_sources INTERFACE RECURRA_VERSION="${PROJECT_VERSION}")

include(vendor/toolchain.cmake)
if(NOT TARGET recurra_gpu_runtime)
  return()
endif()

add_library(recurra_gpu MODULE)
target_link_libraries(recurra_gpu PRIVATE recurra_gpu_sources recurra_gpu_runtime ${blas_libraries})
target_link_options(recurra_gpu PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE ${kernel_language})
set_target_properties(recurra_gpu PROPERTIES
  OUTPUT_NAME recurra_${vendor}
  LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:recurra>
  INSTALL_RPATH_USE_LINK_PATH ON
  UNITY_BUILD ON  # the headers take longer to compile than the code
  UNITY_BUILD_BATCH_SIZE 0
  ${kernel_language}_STANDARD 20
  ${kernel_language}_VISIBILITY_PRESET hidden)
install(TARGETS recurra_gpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
