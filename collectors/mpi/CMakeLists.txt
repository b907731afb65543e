# The part that needs no mpi.h: it finds out which MPI the program has, and loads its backend.
hpcprof_in_process_library(hpcprof_mpi STATIC loader.cpp)
target_link_libraries(hpcprof_mpi PUBLIC hpcprof_writer)

# One backend an ABI, from the same source. It links no MPI library. That for the standard ABI
# needs no header either.
foreach(abi IN ITEMS standard ${HPCPROF_BACKENDS})
  hpcprof_in_process_library(hpcprof-mpi-${abi} MODULE
    call.cpp
    call_sites.cpp
    completion.cpp
    datatypes.cpp
    exposure.cpp
    groups.cpp
    path_sampler.cpp
    poll_sampler.cpp
    requests.cpp
    world.cpp
    wrappers.cpp)
  target_include_directories(hpcprof-mpi-${abi} SYSTEM PRIVATE ${MPI_${abi}_INCLUDE_DIRS})
  target_compile_definitions(hpcprof-mpi-${abi} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(hpcprof-mpi-${abi} PRIVATE hpcprof-core)
  hpcprof_private_library(hpcprof-mpi-${abi})
endforeach()
target_compile_definitions(hpcprof-mpi-standard PRIVATE HPCPROF_STANDARD_ABI)
