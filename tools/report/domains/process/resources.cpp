// The table `resources`: each rank's peak memory, and the CPUs that its busy threads may run on.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "tools/report/input/merged_threads.h"
#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

using CpuList = std::vector<int32_t>;
using ThreadsByCpus = std::map<CpuList, uint64_t>;

uint64_t cpu_time_of(const format::ThreadTime& time) {
  return saturating_add(time.user_ns, time.kernel_ns);
}

// Those with a quarter or more of the CPU time of the busiest. That leaves out the helpers of MPI.
std::vector<format::ThreadTime> busy_threads(const Process& process) {
  uint64_t most_ns = 0;
  std::vector<format::ThreadTime> busy;
  for (const auto& [thread, time] : process.thread_times) {
    if (is_merged_thread(process, thread)) continue;
    most_ns = std::max(most_ns, cpu_time_of(time));
    busy.push_back(time);
  }
  std::erase_if(busy, [&](const auto& time) { return cpu_time_of(time) < most_ns / 4; });
  return busy;
}

CpuList union_of(const ThreadsByCpus& groups) {
  std::set<int32_t> all;
  for (const auto& [cpus, threads] : groups) all.insert(cpus.begin(), cpus.end());
  return {all.begin(), all.end()};
}

// The threads in groups that outnumber their CPUs, or all if together they do.
uint64_t crowded_among(const ThreadsByCpus& groups) {
  uint64_t all = 0, crowded = 0;
  for (const auto& [cpus, threads] : groups) {
    all += threads;
    if (threads > cpus.size()) crowded += threads;
  }
  return all > union_of(groups).size() ? all : crowded;
}

// "0-3", or "2 on 0; 1 on 1".
std::string describe_groups(const ThreadsByCpus& groups) {
  if (groups.size() == 1) return cpu_list_text(groups.begin()->first);
  const bool is_one_each =
      std::ranges::all_of(groups, [](const auto& group) { return group.second == 1; });
  std::vector<std::string> parts;
  for (const auto& [cpus, threads] : groups) {
    parts.push_back((is_one_each ? "" : fmt::format("{} on ", threads)) + cpu_list_text(cpus));
  }
  return joined(parts, " | ");
}

class Resources : public TableBuilder {
 public:
  using TableBuilder::TableBuilder;

  void add(const Profile& profile) override {
    const Process& process = *profile.process;
    if (process.imported || (!process.mpi && context_.run.ranks > 0)) return;
    const std::vector<format::ThreadTime> busy = busy_threads(process);
    // Threads that each lived for over half of the time were all alive at once, two by two.
    const uint64_t half_ns = process.recorded_ns(process.life) / 2;
    ThreadsByCpus groups, lasting;
    for (const format::ThreadTime& time : busy) {
      const CpuList& cpus = process.cpus_of(time.thread);
      if (cpus.empty()) continue;
      ++groups[cpus];
      if (time.wall_ns > half_ns) ++lasting[cpus];
    }
    const uint64_t threads =
        saturating_add(process.thread_times.size(), saturating_sub(merged_threads(process), 1));
    const auto count = [](uint64_t number) { return number > 0 ? Cell(number) : Cell(); };
    table_.rows.push_back({process.rank(), process.pid(), process.facts.host,
                           process.peak_memory_bytes, count(threads), count(busy.size()),
                           cpu_list_text(union_of(groups)), describe_groups(groups),
                           groups.empty() ? Cell() : Cell(crowded_among(lasting))});
  }

  std::string lacks(const Profile& profile) const override {
    return profile.process->imported ? profile.process->unavailable("cpu") : "";
  }

  Table finish() override {
    table_.title = "Peak resident memory, and the CPUs that busy threads may run on";
    table_.columns = {{"rank", Kind::kId, "rank"},
                      {"pid", Kind::kId, "pid"},
                      {"host", Kind::kText, "host"},
                      {"peak_memory_bytes", Kind::kBytes, "peak memory"},
                      {"threads", Kind::kCount, "threads"},
                      {"busy_threads", Kind::kCount, "busy"},
                      {"cpus", Kind::kText, ""},
                      {"thread_cpus", Kind::kText, "their CPUs"},
                      {"crowded_threads", Kind::kCount, "crowded"}};
    return std::move(table_);
  }

 private:
  Table table_;
};

}  // namespace

extern const TableKind kResources{"resources", "", "each rank's peak memory and its threads' CPUs",
                                  make_builder<Resources>};

}  // namespace hpcprof::report
