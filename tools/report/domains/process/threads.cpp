// The table `threads`: every thread that ran or recorded something.
#include <set>

#include "tools/report/input/merged_threads.h"
#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

class Threads : public TableBuilder {
 public:
  using TableBuilder::TableBuilder;

  void add(const Profile& profile) override {
    const Process& process = *profile.process;
    std::set<uint32_t> threads;
    for (const auto& [thread, time] : process.thread_times) threads.insert(thread);
    for (uint32_t slot = 1; slot < profile.threads.slots(); ++slot) {
      threads.insert(profile.threads.id_at(slot));
    }
    threads.erase(format::kNoThread);
    const bool traced =
        process.unavailable(Role::kCommunication).empty() && profile.untraced_mpi.empty();
    for (const uint32_t thread : threads) {
      const auto named = process.threads.find(thread);
      const bool known = named != process.threads.end();
      const bool is_merged = is_merged_thread(process, thread);
      const TimeSplit split = split_time(profile, thread);
      const ThreadTotals& totals = profile.threads[thread];
      table_.rows.push_back(
          {process.rank(), process.pid(), thread,
           known && !is_merged ? Cell(named->second.tid) : Cell(), known ? named->second.name : "",
           split.wall_ns, split.user_ns, split.kernel_ns, split.off_cpu_ns, split.blocked_ns,
           split.runnable_ns, split.stopped_ns, profile.if_sampled(totals.sampled.samples),
           profile.if_sampled(totals.sampled.ns), traced ? Cell(totals.mpi_calls) : Cell(),
           split.mpi_ns, is_merged ? Cell() : Cell(cpu_list_text(process.cpus_of(thread))),
           std::string(thread == format::kMainThread       ? "main"
                       : is_helper_thread(process, thread) ? "helper"
                                                           : "worker")});
    }
  }

  Table finish() override {
    table_.title =
        "Threads: wall = user + kernel + off CPU (which includes blocked, and waiting for a core)";
    table_.columns = {{"rank", Kind::kId, "rank"},
                      {"pid", Kind::kId, "pid"},
                      {"thread", Kind::kId, "thread"},
                      {"tid", Kind::kId, ""},
                      {"name", Kind::kText, "name"},
                      {"wall_ns", Kind::kTime, "wall"},
                      {"user_ns", Kind::kTime, "user"},
                      {"kernel_ns", Kind::kTime, "kernel"},
                      {"off_cpu_ns", Kind::kTime, "off CPU"},
                      {"blocked_ns", Kind::kTime, "blocked"},
                      {"runnable_ns", Kind::kTime, "no core"},
                      {"stopped_ns", Kind::kTime, ""},
                      {"samples", Kind::kCount, "samples"},
                      {"sampled_ns", Kind::kTime, ""},
                      {"mpi_calls", Kind::kCount, "MPI calls"},
                      {"mpi_ns", Kind::kTime, "in MPI"},
                      {"cpus", Kind::kText, "CPUs"},
                      {"role", Kind::kText, "role"}};
    table_.sort_by("user_ns");
    return std::move(table_);
  }

 private:
  Table table_;
};

}  // namespace

extern const TableKind kThreads{"threads", "", "each thread's time, samples and MPI calls",
                                make_builder<Threads>};

}  // namespace hpcprof::report
