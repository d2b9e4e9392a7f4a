add_subdirectory(net)
add_subdirectory(protocol)
add_subdirectory(dataset)
add_subdirectory(core)
add_subdirectory(store)
add_subdirectory(server)
add_subdirectory(client)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # In units this large, g++ would stop inlining before it gets to a request's path.
  foreach(name core protocol server)
    target_compile_options(riomaster_${name} PRIVATE --param=inline-unit-growth=100)
  endforeach()
endif()
