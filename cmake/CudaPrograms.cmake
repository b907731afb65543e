# Programs with kernels. nvcc only compiles them, for one architecture and as PTX for later ones.
# They are linked like any other program, so the project needs no CUDA compiler to be configured.
include_guard()

if(HPCPROF_NVCC)
  file(REAL_PATH ${HPCPROF_NVCC} nvcc)
  cmake_path(SET root NORMALIZE ${nvcc}/../..)
  find_library(HPCPROF_CUDART cudart HINTS ${root} PATH_SUFFIXES lib64 lib)
  find_library(HPCPROF_CUDART_STATIC cudart_static HINTS ${root} PATH_SUFFIXES lib64 lib)
endif()
if(NOT HPCPROF_CUDART)
  message(STATUS "Left out: the CUDA example and tests/gpu, because there is no nvcc")
endif()

# Makes NAME.o in the current build directory. Further arguments go to nvcc.
function(hpcprof_cuda_object name source)
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${HPCPROF_NVCC} -c -O2 -g -arch=sm_75 -Xcompiler=-fPIC,-Wall
            $<$<BOOL:${HPCPROF_WERROR}>:-Werror=all-warnings> ${ARGN}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.o
    DEPENDS ${source} COMMAND_EXPAND_LISTS)
  add_custom_target(${name}-object DEPENDS ${name}.o)
endfunction()

function(hpcprof_cuda_program target object runtime)
  hpcprof_program(${target} ${CMAKE_CURRENT_BINARY_DIR}/${object}.o)
  add_dependencies(${target} ${object}-object)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE ${runtime} rt)
  # So that LD_LIBRARY_PATH can name another runtime: a carried one, or the double's.
  target_link_options(${target} PRIVATE LINKER:--enable-new-dtags)
endfunction()
