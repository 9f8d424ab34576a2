# The ways in which CTest runs recurra_tests. A hang is a failure, so each has a time limit.
include(GoogleTest)

function(add_run name filter)
  cmake_parse_arguments(PARSE_ARGV 2 run "" "" "UNDER;ENVIRONMENT")
  add_test(NAME ${name}
    COMMAND ${run_UNDER} $<TARGET_FILE:recurra_tests> --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${run_ENVIRONMENT}" TIMEOUT 900)
endfunction()

# Emulation is slow, so it takes the smaller tests, on the one instruction set that it is there for.
function(add_emulated_run name isa filter)
  add_run(Emulated.${name} "${filter}" UNDER ${ARGN} ENVIRONMENT RECURRA_ISA=${isa} RECURRA_SWEEP=20)
endfunction()

if(CMAKE_CROSSCOMPILING)
  add_emulated_run(Neon neon "-*Large.*:Reference.*:CpuFork.*:CpuThreads.*:*Absent*"
    ${CMAKE_CROSSCOMPILING_EMULATOR})
  return()
endif()

gtest_discover_tests(recurra_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 900)
add_run(FewerThreadsThanAsked "RnnPlans.*:CpuThreads.Concurrent*" ENVIRONMENT OMP_THREAD_LIMIT=3)

# These catch newer instructions that leak, through the linker, into code that older CPUs run.
# The native runs cover the same kernels in depth, so it is enough to enter each one.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(each_kernel "Base.*:CpuIsa.*:*Sweep.*:*Types*:RnnLstm.*:RnnRefusal.Shapes")
  add_emulated_run(NoAvx sse2 ${each_kernel} qemu-x86_64 -cpu qemu64)
  add_emulated_run(NoAvx512 avx2 ${each_kernel} qemu-x86_64 -cpu Haswell-noTSX,check=off)
endif()
