# The libraries that are loaded into the profiled program, and the MPIs that they are built for.

# The program may have another C++ runtime than ours, or none.
set(HPCPROF_SELF_CONTAINED -static-libstdc++ -static-libgcc
    LINKER:--as-needed,--gc-sections,--exclude-libs=libstdc++.a:libgcc.a:libgcc_eh.a,-z,defs,-z,now)

# A library that every process loads, and so pays for each of its segments and touched pages.
function(hpcprof_quick_to_load name)
  set(layout ${PROJECT_SOURCE_DIR}/preload/layout.ld)
  target_link_options(${name} PRIVATE LINKER:-z,noseparate-code,-T,${layout})
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS ${layout})
endfunction()

# A library that the shim or the core loads from lib/hpcprof.
function(hpcprof_private_library name)
  set(exports ${PROJECT_SOURCE_DIR}/preload/private_exports.map)
  target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/preload/allocator.cpp)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS} rt Threads::Threads)
  target_link_options(${name} PRIVATE ${HPCPROF_SELF_CONTAINED}
    LINKER:--version-script=${exports},-Bsymbolic
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free)
  set_target_properties(${name} PROPERTIES
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hpcprof
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${name} LIBRARY DESTINATION lib/hpcprof)
  add_dependencies(product ${name})
endfunction()

# Gives a target some headers of a compiler's own directory, whose others would displace ours.
function(hpcprof_compiler_headers target directory)
  foreach(header IN LISTS ARGN)
    configure_file(${directory}/${header} include/${header} COPYONLY)
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
endfunction()

# A backend needs only mpi.h. Where pkg-config does not know an MPI, name that file's directory with
# -DHPCPROF_OPENMPI_INCLUDE=DIR or -DHPCPROF_MPICH_INCLUDE=DIR.
set(HPCPROF_BACKENDS "")
set(HPCPROF_MPI_ABIS "")  # Those that programs can be linked with.
foreach(pair "openmpi;ompi-c" "mpich;mpich")
  list(GET pair 0 abi)
  list(GET pair 1 package)
  string(TOUPPER HPCPROF_${abi}_INCLUDE given)
  if(${given})
    set(MPI_${abi}_INCLUDE_DIRS ${${given}})
    list(APPEND HPCPROF_BACKENDS ${abi})
    continue()
  endif()
  pkg_check_modules(MPI_${abi} QUIET ${package})
  if(MPI_${abi}_FOUND)
    list(APPEND HPCPROF_BACKENDS ${abi})
    list(APPEND HPCPROF_MPI_ABIS ${abi})
  else()
    message(STATUS "Left out: the ${abi} backend, because pkg-config has no ${package} and "
                   "${given} is not set")
  endif()
endforeach()

# CUDA's collectors need only headers: CUPTI is loaded at run time, and NVTX has no library.
find_program(HPCPROF_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(cuda_roots $ENV{CUDA_HOME})
if(HPCPROF_NVCC)
  file(REAL_PATH ${HPCPROF_NVCC} nvcc)
  cmake_path(SET root NORMALIZE ${nvcc}/../..)
  list(APPEND cuda_roots ${root})
endif()
find_path(HPCPROF_CUPTI_INCLUDE cupti.h
  HINTS ${cuda_roots} PATH_SUFFIXES include extras/CUPTI/include)
find_path(HPCPROF_CUPTI_LIBRARY_DIR libcupti.so
  HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib extras/CUPTI/lib64)
find_path(HPCPROF_NVTX_INCLUDE nvtx3/nvToolsExt.h HINTS ${cuda_roots} PATH_SUFFIXES include)
if(NOT HPCPROF_CUPTI_INCLUDE)
  message(STATUS "Left out: CUDA tracing, because there is no cupti.h; set CUDA_HOME")
endif()
if(NOT HPCPROF_NVTX_INCLUDE)
  message(STATUS "Left out: NVTX, because there is no nvtx3/nvToolsExt.h; set CUDA_HOME")
endif()
