target_sources(hpcprof_report PRIVATE
  categories.cpp
  convert.cpp
  decimal.cpp
  edges.cpp
  fields.cpp
  grouping.cpp
  import.cpp
  parts.cpp
  record_writer.cpp
  scopes.cpp
  shamrock.cpp
  splitter.cpp
  spool.cpp
  trace.cpp
  trace_reader.cpp
  trace_text.cpp)
