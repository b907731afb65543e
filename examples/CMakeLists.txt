hpcprof_mpi_program(halo halo.c)

# For the first MPI only, because nvcc is slow.
include(${PROJECT_SOURCE_DIR}/cmake/CudaPrograms.cmake)
if(HPCPROF_CUDART AND HPCPROF_NVTX_INCLUDE AND HPCPROF_MPI_ABIS)
  list(GET HPCPROF_MPI_ABIS 0 abi)
  list(TRANSFORM MPI_${abi}_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE includes)
  hpcprof_cuda_object(gpu_halo gpu_halo.cu ${includes} -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX)
  hpcprof_cuda_program(gpu_halo.${abi} gpu_halo ${HPCPROF_CUDART})
  hpcprof_link_mpi(gpu_halo.${abi} ${abi})
endif()
