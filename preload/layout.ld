/* The order of our libraries' contents. Every process pays a fault for each 64 KiB of code and each
   page of data that it touches, so what it needs to start and to end lies together. A pattern that
   no longer matches costs only time; `perf record -e page-faults -c 1` shows what is missing. */
SECTIONS {
  .text.start : {
    *(.text.startup .text.startup.*)
    *crtbeginS.o(.text)
    *hpcprof-core.dir/*(.text .text.*)
    *libhpcprof_sampler.a:(.text.*start* .text.*thread_begins* .text.*tick_signal* .text.*install*
                           .text.*let_ticks* .text.*timer_may* .text.*shortest_timer*)
    *libhpcprof_base.a:(.text .text.*)
    *libc_nonshared.a:(.text .text.*)
    /* Constructors, and each collector's hooks. */
    *(.text.*hpcprof8Recorder* .text.*hpcprof5DrainC* .text.*hpcprof7SpoolerC* .text.*TrackContextC*)
    *(.text.*hpcprof8FileSinkC* .text.*FileSink9directory* .text.*stem_for* .text.*PerfMapC*)
    *(.text.*PerfMap15open_if_trusted* .text.*hpcprof9ThreadLogC* .text.*hpcprof9ThreadLognw*)
    *(.text.*thread_ends* .text.*4HostERNS_8Recorder* .text.*thread_begins* .text.*count_thread*)
    *(.text.*ThreadClocks* .text.*read_own_counts* .text.*SpareMapping* .text.*queue_time_in*)
    *(.text.*take_number* .text.*program_stderr* .text.*isolate_descriptors* .text.*current_stack*)
    *(.text.*forget_other_unloads* .text.*bursts6guards* .text.*allocations5hooks* .text.*osrt5is_on*)
    *(.text.*counter_options* .text.*explain_silence* .text.*wants_missing_driver*)
    *(.text.*flush_at_once* .text.*loaded_library* .text.*nccl*at_exit* .text.*nccl*retire_all*)
    /* The C++ library's strings, operators new and delete, and guards of static variables. */
    *(.text._ZNSt7__cxx1112basic_stringIc* .text._ZNKSt7__cxx1112basic_stringIc* .text.*to_string*)
    *(.text._ZNKSt17basic_string_viewIc* .text._Znwm* .text._ZdlPv* .text.__cxa_guard_*)
    *(.text._ZStplIcSt11char_traits* .text.*from_chars* .text.*to_chars_10*)
  }
  /* It sets memory aside for exceptions, and we throw none. */
  /DISCARD/ : { *libstdc++.a:eh_alloc.o(.init_array*) }
} INSERT BEFORE .text;

/* See common/base/large_table.h. */
SECTIONS {
  .large_tables (NOLOAD) : { *(.bss.heap) *(.bss.large .bss.*task_bodies*) }
} INSERT AFTER .bss;
