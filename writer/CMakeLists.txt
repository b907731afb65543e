hpcprof_in_process_library(hpcprof_writer STATIC
  tracks/count_track.cpp
  buffers/burst_entries.cpp
  definitions.cpp
  output/descriptors.cpp
  drain.cpp
  drain_status.cpp
  tracks/event_chunk.cpp
  output/file_sink.cpp
  tracks/folded_operations.cpp
  tracks/gpu_track.cpp
  lineage.cpp
  look_budget.cpp
  memory_limits.cpp
  tracks/merged_threads.cpp
  output/names/claim.cpp
  output/names/elf_source.cpp
  output/names/extract.cpp
  output/names/keeper.cpp
  output/names/perf_map.cpp
  observer.cpp
  tracks/off_cpu_track.cpp
  tracks/os_call_track.cpp
  tracks/range_track.cpp
  recorder.cpp
  resources.cpp
  replay_gate.cpp
  size_budget.cpp
  output/spooler.cpp
  buffers/thread_log.cpp
  task_files.cpp
  tracks/team_track.cpp
  thread_time.cpp
  tracks/track.cpp
  tracks/untimed_polls.cpp)
target_link_libraries(hpcprof_writer PUBLIC hpcprof_format hpcprof_stacks Threads::Threads
  PRIVATE ${ZSTD_STATIC_LIBRARY})
target_include_directories(hpcprof_writer SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR})
