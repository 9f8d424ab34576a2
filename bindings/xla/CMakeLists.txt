# The handlers need only XLA's headers, which jaxlib ships. Nothing of JAX is linked or imported.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "from importlib.util import find_spec; print(*find_spec('jaxlib').submodule_search_locations)"
  OUTPUT_VARIABLE jaxlib_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${jaxlib_folder}/include/xla/ffi/api/ffi.h")
  message(STATUS "jaxlib is not installed, so recurra.jax is left out")
  return()
endif()

target_sources(_core PRIVATE handler.cc module.cc rnn.cc rnnt.cc)
target_include_directories(_core PRIVATE ..)
target_include_directories(_core SYSTEM PRIVATE ${jaxlib_folder}/include)
target_compile_definitions(_core PRIVATE RECURRA_XLA)
