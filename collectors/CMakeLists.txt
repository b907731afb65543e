add_subdirectory(mpi)
add_subdirectory(sampler)
