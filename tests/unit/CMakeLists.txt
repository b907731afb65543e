hpcprof_unit_tests(recorder_tests
  SOURCES base_test.cpp format_test.cpp writer_test.cpp
  LIBRARIES hpcprof_writer)
