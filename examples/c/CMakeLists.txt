cmake_minimum_required(VERSION 3.24)
project(train_gru LANGUAGES C)

find_package(recurra 0.1 REQUIRED)

add_executable(train_gru train_gru.c)
target_compile_features(train_gru PRIVATE c_std_11)
target_link_libraries(train_gru PRIVATE recurra::recurra)
