cmake_minimum_required(VERSION 3.22)
project(hpcprof VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests, the example and the benchmark's programs" ON)

include(cmake/Settings.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(base)
add_subdirectory(format)
add_subdirectory(tools/report)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
