// Gives the CPU's points their roofs: one thread's share of what hpcprof-ceilings measured.
#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <set>

#include "common/options/stored_ceilings.h"
#include "tools/report/domains/roofline/roofline.h"
#include "tools/report/input/merged_threads.h"
#include "tools/report/util/humanize.h"
#include "tools/report/util/weighted_mean.h"

namespace hpcprof::report {
namespace {

// A thread with less of the CPU time of its host's busiest takes nothing from the others.
constexpr double kBusyShare = 0.1;

double on_cpu_ns(const format::ThreadTime& time) {
  return static_cast<double>(time.user_ns) + static_cast<double>(time.kernel_ns);
}

// How many threads were busy on a host at one time, on average. Ranks with no file count too.
uint32_t busy_threads(const std::vector<const Process*>& host) {
  double busiest_ns = 0;
  for (const Process* process : host) {
    for (const auto& [number, time] : process->thread_times) {
      busiest_ns = std::max(busiest_ns, on_cpu_ns(time));
    }
  }
  Interval span{kUnbounded, 0};
  double thread_ns = 0;
  uint32_t ranks = 0, launched = 0;
  for (const Process* process : host) {
    ranks += process->mpi ? 1 : 0;
    if (process->mpi && process->node) launched = std::max(launched, process->node->local_ranks);
    double longest_ns = 0, busy_ns = 0;
    for (const auto& [number, time] : process->thread_times) {
      if (!is_merged_thread(*process, number))
        longest_ns = std::max(longest_ns, static_cast<double>(time.wall_ns));
      if (on_cpu_ns(time) >= kBusyShare * busiest_ns) busy_ns += static_cast<double>(time.wall_ns);
    }
    if (busy_ns <= 0 || longest_ns <= 0) continue;
    thread_ns += busy_ns / longest_ns * static_cast<double>(process->life.length());
    span = {std::min(span.begin_ns, process->life.begin_ns),
            std::max(span.end_ns, process->life.end_ns)};
  }
  if (thread_ns <= 0) return 1;
  const double threads = thread_ns / static_cast<double>(span.length()) *
                         (launched > ranks ? static_cast<double>(launched) / ranks : 1);
  return static_cast<uint32_t>(std::clamp<double>(std::round(threads), 1, kMaxCpus));
}

// One thread alone gets no more than its own figure, and many no more than the node's together.
// Threads beyond the CPUs take turns, which rates by CPU time do not show.
Roofs thread_share(const StoredCeilings& ceilings, uint32_t threads) {
  const uint32_t sharers = std::clamp(threads, 1U, std::max(ceilings.cpus, 1U));
  Roofs roofs;
  for (const Ceiling& alone : ceilings.rows) {
    const Ceiling* together = ceilings.find(alone.name, ceilings.most_threads());
    if (alone.threads != 1 || (together == nullptr && sharers > 1)) continue;
    auto millions = static_cast<double>(alone.millions);
    if (sharers > 1)
      millions = std::min(millions, static_cast<double>(together->millions) / sharers);
    roofs[alone.name] = millions / 1000;
  }
  return roofs;
}

class CpuRoofs : public RooflineSource {
 public:
  explicit CpuRoofs(const ReportContext& context) : context_(context) {
    std::map<std::string, std::vector<const Process*>> hosts;
    std::set<std::string> directories;
    for (const Process& process : context.run.processes) {
      hosts[process.facts.host].push_back(&process);
      const auto directory = std::filesystem::absolute(process.path).parent_path();
      directories.insert({directory.string(), directory.parent_path().string()});
    }
    for (const auto& [host, processes] : hosts) busy_threads_[host] = busy_threads(processes);
    for (const std::string& directory : directories) {
      for (std::string& path : ceilings_files(directory)) files_.push_back(std::move(path));
    }
  }

  void add(const Profile& profile) override {
    const Process& process = *profile.process;
    if (!process.has_roofline || profile.samples == 0) return;
    Group& group = groups_[context_.group_of(process)];
    ++group.processes;
    if (!process.node) {
      notes_.insert("a process has no roofs, because its file does not name its type of node");
      return;
    }
    const std::optional<StoredCeilings>& ceilings = ceilings_of(*process.node);
    if (!ceilings) return;
    const uint32_t threads = busy_threads_[process.facts.host];
    if (threads > ceilings->cpus && !ceilings->covers_node()) {
      notes_.insert(fmt::format(
          "the ceilings of {} were measured on only {}, so the roofs of shared caches and DRAM may "
          "be too high; run hpcprof-ceilings -o on this run's directory, with the whole node",
          process.node->description, counted(ceilings->most_threads(), "core")));
    }
    // A core has two pipes, each for one scalar multiply-add a cycle.
    if (const Ceiling* scalar = ceilings->find("fp64_scalar", 1)) {
      group.clock_ghz.add(static_cast<double>(scalar->millions) / 4000,
                          static_cast<double>(profile.samples));
    }
    for (const auto& [name, value] : thread_share(*ceilings, threads)) {
      group.roofs[name].add(value, static_cast<double>(profile.samples));
    }
  }

  void finish(std::vector<RooflinePoint>& points, std::vector<std::string>& notes) override {
    bool has_cpu_points = false;
    for (RooflinePoint& point : points) {
      if (point.device != Processor::kCpu) continue;
      has_cpu_points = true;
      const Group& group = groups_[point.rank];
      point.clock_ghz = group.clock_ghz.value();
      for (const auto& [name, mean] : group.roofs) {
        if (mean.count() == group.processes) point.roofs[name] = mean.value().value_or(0);
      }
    }
    if (has_cpu_points) notes.insert(notes.end(), notes_.begin(), notes_.end());
  }

 private:
  struct Group {
    uint64_t processes = 0;
    std::map<std::string, WeightedMean> roofs;
    WeightedMean clock_ghz;
  };

  const std::optional<StoredCeilings>& ceilings_of(const format::Node& node) {
    const auto [place, is_new] = types_.try_emplace(node.type);
    std::optional<StoredCeilings>& known = place->second;
    if (!is_new) return known;
    std::vector<StoredCeilings> found = read_all(files_, node.type);
    if (found.empty()) found = read_all(ceilings_files(ceilings_cache()), node.type);
    std::ranges::stable_sort(found, {}, &StoredCeilings::time_s);
    for (const StoredCeilings& later : found) {
      if (!known) known = later;
      known->merge(later);
    }
    if (!known) {
      notes_.insert(fmt::format(
          "there are no roofs for {}, because its ceilings were not measured; run hpcprof-ceilings "
          "-o on this run's directory, on such a node",
          node.description));
    } else if (!known->is_quiet()) {
      notes_.insert(fmt::format(
          "other work ran while the ceilings of {} were measured, so the roofs may be too low; run "
          "hpcprof-ceilings -o on this run's directory, on an idle node",
          node.description));
    }
    return known;
  }

  static std::vector<StoredCeilings> read_all(const std::vector<std::string>& paths,
                                              std::string_view type) {
    std::vector<StoredCeilings> found;
    for (const std::string& path : paths) {
      if (auto ceilings = read_ceilings(path, type)) found.push_back(std::move(*ceilings));
    }
    return found;
  }

  const ReportContext& context_;
  std::vector<std::string> files_;                // Beside the run.
  std::map<std::string, uint32_t> busy_threads_;  // By host.
  std::map<std::string, std::optional<StoredCeilings>> types_;
  std::map<std::optional<int32_t>, Group> groups_;
  std::set<std::string> notes_;
};

}  // namespace

std::unique_ptr<RooflineSource> make_cpu_roofs(const ReportContext& context, Grain /*grain*/) {
  return context.has_cpu_roofline() ? std::make_unique<CpuRoofs>(context) : nullptr;
}

}  // namespace hpcprof::report
