find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(
  _core NOMINSIZE NB_SUPPRESS_WARNINGS
  python/architecture.cc
  python/descriptor.cc
  python/errors.cc
  python/frozen.cc
  python/host_memory.cc
  python/machine.cc
  python/module.cc
  python/numpy_array.cc
  python/rnn.cc
  python/rnn_network.cc
  python/torch_tensor.cc
  python/transducer.cc)
target_link_libraries(_core PRIVATE recurra)
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
install(TARGETS _core LIBRARY DESTINATION .)
add_subdirectory(xla)
add_subdirectory(tvm)
