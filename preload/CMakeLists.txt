hpcprof_in_process_library(hpcprof-core SHARED
  core.cpp
  fatal_signals.cpp
  life.cpp
  malloc_lock.cpp
  own_threads.cpp
  signal_actions.cpp
  threads.cpp)
foreach(collector cuda nvtx)
  if(TARGET hpcprof_${collector})
    string(TOUPPER ${collector} name)
    target_compile_definitions(hpcprof-core PRIVATE HPCPROF_WITH_${name})
    target_link_libraries(hpcprof-core PRIVATE hpcprof_${collector})
  endif()
endforeach()
# Whole, because the MPI backends use parts that the core itself does not.
target_link_libraries(hpcprof-core PRIVATE
  hpcprof_bursts hpcprof_counters hpcprof_heap hpcprof_mpi hpcprof_nccl hpcprof_openacc
  hpcprof_openmp hpcprof_osrt hpcprof_sampler
  -Wl,--whole-archive hpcprof_writer hpcprof_stacks hpcprof_base -Wl,--no-whole-archive)
hpcprof_private_library(hpcprof-core)
hpcprof_quick_to_load(hpcprof-core)

hpcprof_in_process_library(hpcprof SHARED
  ${PROJECT_SOURCE_DIR}/common/base/loaded_objects.cpp
  shim/allocator_redirect.cpp
  shim/children.cpp
  shim/elf_object.cpp
  shim/injection.cpp
  shim/libc_stubs.cpp
  shim/load_core.cpp
  shim/lookup.cpp
  shim/mpi_stubs.cpp
  shim/openmp.cpp
  shim/privileges.cpp
  shim/process.cpp
  shim/providers.cpp
  shim/redirect.cpp
  shim/signals.cpp)
set_target_properties(hpcprof PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# The shim defines libc's own functions, which the fortified headers would define inline.
target_compile_options(hpcprof PRIVATE -U_FORTIFY_SOURCE)
target_link_options(hpcprof PRIVATE ${HPCPROF_SELF_CONTAINED} LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/versions.map)
# Before glibc 2.34, some of the functions that the shim hides are in these.
target_link_libraries(hpcprof PRIVATE
  -Wl,--no-as-needed $<$<NOT:$<BOOL:${CMAKE_HAVE_LIBC_PTHREAD}>>:pthread$<SEMICOLON>rt>
  -Wl,--as-needed ${CMAKE_DL_LIBS})
hpcprof_quick_to_load(hpcprof)
install(TARGETS hpcprof LIBRARY DESTINATION lib)
add_dependencies(product hpcprof)
