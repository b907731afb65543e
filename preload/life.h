// A process's life: the start of its recording, fork, exec and exit.
#pragma once

#include <sys/resource.h>

#include <span>
#include <string>

#include "collectors/api/collector.h"
#include "common/options/launch.h"

namespace hpcprof::life {

// Once, before the program has threads. With `record` false, only the report is left to do.
void begin(Host host, const Options& options, const RunMembership& run, bool record,
           const std::string& report_program, std::span<char* const> arguments);

const Host& host();

// Null if nothing is being recorded.
Recorder* recorder();

// False in a child made by vfork or clone, which shares or has copied all of our state.
bool is_own_process();

// See Core in core_api.h.
void exiting(int status);
void exec_will_happen();
void exec_failed();
void child_has_changed(pid_t child, int wait_status, const rusage& usage);
void forked_child_is_ready();
bool pause();
void resume();
bool has_changed_capabilities();

// In a signal handler: the signal will end the process, or may.
void dying();
void may_be_dying();

// See Host::ending.
void ending();

// The program's last thread is ending without a call to exit. Ours must not keep the process alive.
void last_thread_ends();

}  // namespace hpcprof::life
