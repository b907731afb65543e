# Programs to be profiled: the example's, the tests' and the benchmark's. They are built as users
# build theirs, optimised and without frame pointers, into programs/ in the build tree.

function(hpcprof_program target)
  add_executable(${target} ${ARGN})
  target_compile_options(${target} PRIVATE -g -O2 -fomit-frame-pointer)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(${target} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endfunction()

function(hpcprof_link_mpi target abi)
  target_include_directories(${target} SYSTEM PRIVATE ${MPI_${abi}_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE ${MPI_${abi}_LINK_LIBRARIES})
  # GCC takes MPICH's MPI_STATUSES_IGNORE for an array of no bytes.
  target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-Wno-stringop-overflow>)
endfunction()

# NAME.openmpi and NAME.mpich.
function(hpcprof_mpi_program name)
  foreach(abi IN LISTS HPCPROF_MPI_ABIS)
    hpcprof_program(${name}.${abi} ${ARGN})
    hpcprof_link_mpi(${name}.${abi} ${abi})
  endforeach()
endfunction()

# The same for Fortran, through each MPI's own compiler, which knows where its modules are.
function(hpcprof_fortran_program name source)
  foreach(abi IN LISTS HPCPROF_MPI_ABIS)
    find_program(MPIFORT_${abi} mpifort.${abi})
    if(NOT MPIFORT_${abi})
      message(STATUS "Left out: ${name}.${abi}, because there is no mpifort.${abi}")
      continue()
    endif()
    set(output ${PROJECT_BINARY_DIR}/programs/${name}.${abi})
    add_custom_command(OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/programs
      COMMAND ${MPIFORT_${abi}} -g -O2 ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
      DEPENDS ${source})
    add_custom_target(${name}-${abi} ALL DEPENDS ${output})
  endforeach()
endfunction()
