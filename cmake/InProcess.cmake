# The libraries that are loaded into the profiled program, and the MPIs that they are built for.

# The program may have another C++ runtime than ours, or none.
set(HPCPROF_SELF_CONTAINED -static-libstdc++ -static-libgcc
    LINKER:--as-needed,--gc-sections,--exclude-libs=libstdc++.a:libgcc.a:libgcc_eh.a,-z,defs,-z,now)

# A library that the shim or the core loads from lib/hpcprof.
function(hpcprof_private_library name)
  set(exports ${PROJECT_SOURCE_DIR}/preload/private_exports.map)
  target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/preload/allocator.cpp)
  target_link_options(${name} PRIVATE ${HPCPROF_SELF_CONTAINED}
    LINKER:--version-script=${exports},-Bsymbolic
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free)
  set_target_properties(${name} PROPERTIES
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hpcprof
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${name} LIBRARY DESTINATION lib/hpcprof)
endfunction()

# A backend needs only mpi.h. -DMPI_openmpi_INCLUDE_DIRS=... or -DMPI_mpich_INCLUDE_DIRS=... names
# its directory where pkg-config does not know it.
set(HPCPROF_MPI_ABIS "")
foreach(pair "openmpi;ompi-c" "mpich;mpich")
  list(GET pair 0 abi)
  list(GET pair 1 package)
  if(NOT MPI_${abi}_INCLUDE_DIRS)
    pkg_check_modules(MPI_${abi} QUIET ${package})
  endif()
  if(MPI_${abi}_INCLUDE_DIRS OR MPI_${abi}_FOUND)
    list(APPEND HPCPROF_MPI_ABIS ${abi})
  else()
    message(STATUS "Left out: the backend for ${abi}, because pkg-config has no ${package}")
  endif()
endforeach()
