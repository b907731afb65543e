hpcprof_in_process_library(hpcprof_openmp STATIC
  gomp.cpp
  openmp.cpp
  team.cpp
  team_stacks.cpp
  team_thread.cpp)
target_link_libraries(hpcprof_openmp PUBLIC hpcprof_writer)
# A wide load of words that have just been stored one by one waits until they reach the cache.
target_compile_options(hpcprof_openmp PRIVATE -fno-tree-slp-vectorize)

file(GLOB clang_headers /usr/lib/llvm-*/lib/clang/*/include /usr/lib*/clang/*/include)
find_path(HPCPROF_OMPT_INCLUDE omp-tools.h HINTS ${clang_headers})
if(HPCPROF_OMPT_INCLUDE)
  hpcprof_compiler_headers(hpcprof_openmp ${HPCPROF_OMPT_INCLUDE} omp-tools.h)
  target_sources(hpcprof_openmp PRIVATE ompt.cpp)
  target_compile_definitions(hpcprof_openmp PRIVATE HPCPROF_WITH_OMPT)
else()
  message(STATUS "Left out: OpenMP runtimes other than libgomp, because there is no omp-tools.h; "
                 "set HPCPROF_OMPT_INCLUDE")
endif()
