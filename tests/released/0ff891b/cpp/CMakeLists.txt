cmake_minimum_required(VERSION 3.22)
project(released LANGUAGES CXX)

find_package(riomaster 0.1 REQUIRED)

add_executable(files files.cc)
target_link_libraries(files PRIVATE riomaster::recordio)
add_executable(trainer trainer.cc)
target_link_libraries(trainer PRIVATE riomaster::client)
