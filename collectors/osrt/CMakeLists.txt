hpcprof_in_process_library(hpcprof_osrt STATIC
  call.cpp
  names.cpp
  osrt.cpp
  paths.cpp)
target_link_libraries(hpcprof_osrt PUBLIC hpcprof_writer)
