hpcprof_in_process_library(hpcprof_heap STATIC
  heap.cpp
  heap_track.cpp
  live_blocks.cpp
  sampling.cpp
  stack_finder.cpp
  stack_table.cpp)
target_link_libraries(hpcprof_heap PUBLIC hpcprof_writer)
target_compile_options(hpcprof_heap PRIVATE -fno-math-errno)  # A square root then needs no libm.
