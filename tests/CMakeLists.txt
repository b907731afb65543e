find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One GoogleTest program. RapidCheck's seed is fixed, so that a failure repeats.
function(hpcprof_unit_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock_main rapidcheck)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" LABELS unit TIMEOUT 300)
endfunction()

add_subdirectory(report)
add_subdirectory(unit)
if(NOT HPCPROF_SANITIZE)
  add_subdirectory(jobs)
endif()
