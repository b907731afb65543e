hpcprof_mpi_program(call_cost call_cost.c)
hpcprof_mpi_program(request_cost request_cost.c)
hpcprof_mpi_program(ring ring.c)
hpcprof_fortran_program(call_cost_fortran call_cost.F90)
hpcprof_program(os_call_cost os_call_cost.c)
hpcprof_program(process_cost process_cost.c)
hpcprof_program(heap_cost heap_cost.cpp)
hpcprof_program(stolen stolen.c)
hpcprof_program(tick_loads tick_loads.c)
add_library(empty_ticks MODULE empty_ticks.c)
set_target_properties(empty_ticks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_link_libraries(empty_ticks PRIVATE rt)
hpcprof_mpi_program(planted_work planted_work.c)
if(openmpi IN_LIST HPCPROF_MPI_ABIS)
  foreach(library added_latency bare_wrappers)
    add_library(${library} MODULE ${library}.c)
    hpcprof_link_mpi(${library} openmpi)
    set_target_properties(${library} PROPERTIES
      C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  endforeach()
endif()

# kernels.COMPILER.STYLE and traffic.COMPILER.STYLE, for the roofline's benchmarks and tests. Clang's
# OpenMP runtime is a package of its own, so GCC alone builds that style.
set(plain -O2)
set(native -O3 -march=native)
set(openmp ${native} -fopenmp)
foreach(variant gcc.plain gcc.native gcc.openmp clang.plain clang.native)
  string(REGEX MATCH "(.*)\\.(.*)" _ ${variant})
  find_program(KERNELS_${CMAKE_MATCH_1} ${CMAKE_MATCH_1})
  if(NOT KERNELS_${CMAKE_MATCH_1})
    message(STATUS "Left out: kernels.${variant}, because there is no ${CMAKE_MATCH_1}")
    continue()
  endif()
  foreach(program kernels traffic)
    set(output ${PROJECT_BINARY_DIR}/programs/${program}.${variant})
    add_custom_command(OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/programs
      COMMAND ${KERNELS_${CMAKE_MATCH_1}} -g ${${CMAKE_MATCH_2}}
              ${CMAKE_CURRENT_SOURCE_DIR}/${program}.c -o ${output}
      DEPENDS ${program}.c)
    add_custom_target(${program}-${variant} ALL DEPENDS ${output})
  endforeach()
endforeach()

add_executable(many_ranks many_ranks.cpp)
target_compile_options(many_ranks PRIVATE -g -Wno-missing-field-initializers)
target_link_libraries(many_ranks PRIVATE hpcprof_writer)
set_target_properties(many_ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

add_executable(clock_cost clock_cost.cpp)
target_link_libraries(clock_cost PRIVATE hpcprof_base)
set_target_properties(clock_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

add_executable(budget_model budget_model.cpp)
target_link_libraries(budget_model PRIVATE hpcprof_writer)
set_target_properties(budget_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
