cmake_minimum_required(VERSION 3.24)
project(recurra_examples LANGUAGES C)

find_package(recurra 0.1 REQUIRED)

foreach(example stream_calls train_gru)
  add_executable(${example} ${example}.c)
  target_compile_features(${example} PRIVATE c_std_11)
  target_link_libraries(${example} PRIVATE recurra::recurra)
endforeach()
