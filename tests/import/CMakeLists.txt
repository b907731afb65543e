find_package(ZLIB REQUIRED)

hpcprof_unit_tests(import_tests
  SOURCES events_test.cpp files_test.cpp
  LIBRARIES report_test_support ZLIB::ZLIB)
