find_package(OpenMP REQUIRED COMPONENTS CXX)

# What every part of the library is compiled with.
add_library(recurra_options INTERFACE)
target_include_directories(recurra_options INTERFACE ${PROJECT_SOURCE_DIR}/include
                                                     ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(recurra_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi>)

add_library(recurra_baseline OBJECT
  api/base.cc
  api/frozen.cc
  api/rnn.cc
  api/transducer.cc
  api/weights.cc
  core/decoder_validator.cc
  core/network.cc
  core/rnn_validator.cc
  core/tensor_checker.cc
  core/transducer_validator.cc
  core/weight_layouts.cc
  cpu/backend.cc
  cpu/frozen.cc
  cpu/isa.cc
  cpu/machine.cc
  cpu/rnn_plan.cc
  cpu/schedule.cc
  cpu/stream.cc
  cpu/team.cc
  cpu/transducer_backend.cc
  cpu/transducer_plan.cc
  gpu/loader.cc
)
target_compile_definitions(recurra_baseline PRIVATE RECURRA_VERSION="${PROJECT_VERSION}")
target_link_libraries(recurra_baseline PRIVATE recurra_options OpenMP::OpenMP_CXX)

add_library(recurra SHARED $<TARGET_OBJECTS:recurra_baseline>)
add_library(recurra::recurra ALIAS recurra)
target_include_directories(recurra INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(recurra PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# The GPU modules lie beside the library.
set_target_properties(recurra PROPERTIES BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)

# These are compiled as one, as each would take longer over its headers than over its own code.
set(transducer_sources
  cpu/kernels/transducer/entries.cc
  cpu/kernels/transducer/fused_loss.cc
  cpu/kernels/transducer/greedy_decode.cc
  cpu/kernels/transducer/joint.cc
  cpu/kernels/transducer/joint_rows.cc
  cpu/kernels/transducer/lattice.cc
  cpu/kernels/transducer/logits_loss.cc
  cpu/kernels/transducer/output_block.cc
  cpu/kernels/transducer/predictor.cc
  cpu/kernels/transducer/softmax_rows.cc
)
set_source_files_properties(${transducer_sources} PROPERTIES UNITY_GROUP transducer)

set(kernel_sources
  ${transducer_sources}
  cpu/kernels/cell_rows.cc
  cpu/kernels/dot_product.cc
  cpu/kernels/gate_matrix.cc
  cpu/kernels/packing.cc
  cpu/kernels/product.cc
  cpu/kernels/rnn_backward.cc
  cpu/kernels/rnn_forward.cc
  cpu/kernels/rows.cc
  cpu/kernels/sparse_product.cc
  cpu/kernels/table.cc
  cpu/kernels/variant_rows.cc
)

# Compiles the kernels for one instruction set, in a namespace of that name. Further arguments are
# compiler flags.
function(add_isa name vector_bytes registers)
  if(RECURRA_ISAS AND NOT name IN_LIST RECURRA_ISAS)
    return()
  endif()
  string(TOUPPER ${name} upper_name)
  set_property(SOURCE cpu/isa.cc APPEND PROPERTY COMPILE_DEFINITIONS RECURRA_HAS_${upper_name})
  add_library(recurra_${name} OBJECT ${kernel_sources})
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(recurra_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  endif()
  target_link_libraries(recurra_${name} PRIVATE recurra_options)
  target_compile_definitions(recurra_${name} PRIVATE
    RECURRA_ISA=${name} RECURRA_VECTOR_BYTES=${vector_bytes} RECURRA_REGISTERS=${registers})
  target_compile_options(recurra_${name} PRIVATE -ffp-contract=fast -fno-trapping-math ${ARGN})
  target_sources(recurra PRIVATE $<TARGET_OBJECTS:recurra_${name}>)
endfunction()

# The order matters. An inline function from a shared header may be emitted by several of these,
# and the linker keeps the first copy: that of the oldest instruction set that uses it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_isa(sse2 16 16)
  if(RECURRA_TESTS)
    # AVX-512's tiles and shuffles on any x86 CPU, so that every machine can test them.
    add_isa(wide 64 32 -O1)
  endif()
  add_isa(avx2 32 16 -mavx2 -mfma)
  add_isa(avx512 64 32 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's early scheduler hoists loads until a full tile spills.
  add_isa(neon 16 32 $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
else()
  message(FATAL_ERROR "Recurra runs on x86-64 and AArch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
