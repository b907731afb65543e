hpcprof_in_process_library(hpcprof_base STATIC
  text.cpp
  units.cpp)
