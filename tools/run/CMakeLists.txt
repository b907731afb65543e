find_package(CLI11 REQUIRED)

hpcprof_tool(hpcprof-run
  command_line.cpp
  main.cpp
  program.cpp
  reference.cpp
  supervise.cpp)
target_link_libraries(hpcprof-run PRIVATE hpcprof_base CLI11::CLI11)
