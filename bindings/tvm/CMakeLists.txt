# A library of its own, so that a TVM runtime without Python can load it.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${tvm_ffi_folder}/lib/libtvm_ffi.so")
  message(STATUS "apache-tvm-ffi is not installed, so recurra.tvm is left out")
  return()
endif()

add_library(recurra_tvm MODULE rnn.cc)
target_include_directories(recurra_tvm SYSTEM PRIVATE ${tvm_ffi_folder}/include)
target_link_libraries(recurra_tvm PRIVATE recurra ${tvm_ffi_folder}/lib/libtvm_ffi.so)
target_compile_options(recurra_tvm PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_target_properties(recurra_tvm PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
install(TARGETS recurra_tvm LIBRARY DESTINATION .)
