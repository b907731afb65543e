#include "tools/report/model/diagnostics.h"

#include <fmt/format.h>

#include <iterator>

#include "common/base/losses.h"
#include "tools/report/input/ending.h"
#include "tools/report/input/merged_threads.h"
#include "tools/report/model/profile.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

Diagnostic on_missing_end(const Process& process, const Ending& ending) {
  const std::string lost = process.unlisted.empty()
                               ? "up to the last second"
                               : "the time since the last flush, which is longer near --max-size";
  const std::string missing =
      "a kill loses " + lost +
      ", but a full disk or an unfinished copy loses all the rest; -r open_calls shows where the "
      "file stops";
  switch (ending.kind) {
    case Ending::kRunning:
      return {"still running", "report again when it has ended"};
    case Ending::kUnknown:
      return {"killed, or still running: the file stops without an end", missing};
    case Ending::kGone:
      return {
          "the process is gone, and its file stops without an end: SIGKILL ended it, or it "
          "exited by a raw system call, or its recording had stopped",
          missing};
    case Ending::kExit:
      return {
          "the file stops before the process's exit, which its parent saw: it exited by a raw "
          "system call, as Go programs do, or its recording had stopped",
          "such an exit loses " + lost + ", but a full disk all the rest"};
    default:
      return {"the file stops before the " + signal_name(ending.signal) + " that its parent saw",
              missing};
  }
}

void add_ending_diagnostics(const Process& process, std::vector<Diagnostic>& diagnostics) {
  if (process.imported) return;
  if (process.stops_without_an_end())
    diagnostics.push_back(on_missing_end(process, ending_of(process)));
  if (process.stops_without_an_end() && process.damage.torn) {
    diagnostics.push_back({.what = "the file is torn, and lacks events from",
                           .cure = "any part of the run may lie after that, and no table has it",
                           .until_ns = narrow(process.to_run_time(process.life.end_ns))});
  }
  const uint64_t children_ns = process.unrecorded_children_ns.value_or(0);
  if (children_ns >= 50 * kMillisecond && children_ns >= process.cpu_time->cpu_ns / 50) {
    diagnostics.push_back({.what = "child processes left no file",
                           .cure =
                               "each lived under 0.1 s, or is a launcher or statically linked, and "
                               "`functions` lacks that time",
                           .cpu_ns = children_ns});
  }
}

// The kernel splits CPU time into user and kernel by sampling too, so only a large shortfall over a
// long time means anything, and only if it is a large part of both together.
void add_unsampled(const Profile& profile, std::vector<Diagnostic>& diagnostics) {
  const Process& process = *profile.process;
  if (!profile.time.is_all() || profile.lost_events() || !process.unavailable("cpu").empty())
    return;
  const uint64_t long_ns =
      std::max(saturating_mul(process.facts.period_ns, 20), 100 * kMillisecond);
  Diagnostic starved{
      "threads went unsampled, or nearly so",
      "a thread gets no samples while it singles out SIGURG and blocks it, or runs in a context "
      "that blocks it, so `functions` lacks that time",
      0, 0, "thread went unsampled, or nearly so"};
  Diagnostic brief{"short threads went unsampled", "raise --frequency"};
  // No sample is taken while a launch's counters are set up, and another notice gives that time.
  const uint64_t measuring_ns = process.replayed_ns(process.life);
  uint64_t all_ns = 0;
  for (const auto& [thread, time] : process.thread_times) {
    const uint64_t cpu_ns =
        saturating_add(time.user_ns, process.samples_kernel() ? time.kernel_ns : 0);
    const uint64_t sampled_ns = saturating_add(profile.threads[thread].sampled.ns, measuring_ns);
    add_to(all_ns, cpu_ns);
    const bool is_far_short =
        cpu_ns >= long_ns && sampled_ns < std::max(cpu_ns / 4, cpu_ns - long_ns) &&
        cpu_ns - sampled_ns >= saturating_add(time.user_ns, time.kernel_ns) / 2;
    if (is_far_short || (sampled_ns == 0 && cpu_ns > 0)) {
      const bool is_merged = is_merged_thread(process, thread);
      Diagnostic& diagnostic = cpu_ns >= long_ns && !is_merged ? starved : brief;
      diagnostic.count += is_merged ? merged_threads(process) : 1;
      add_to(diagnostic.cpu_ns, cpu_ns - sampled_ns);
    }
  }
  if (starved.count > 0) diagnostics.push_back(starved);
  if (brief.cpu_ns >= std::max(long_ns, all_ns / 50)) diagnostics.push_back(brief);
}

bool lacks_definitions(const Profile& profile) {
  for (const auto& [node, totals] : profile.self) {
    if (profile.nodes[node].function == kUnknownCode && totals.samples > 0) return true;
  }
  using enum Role;
  for (const Role role : {kCommunication, kGpuApi, kKernel, kTransfer, kRange, kOther}) {
    if (!profile.sites[profile.definitions.unknown_slot(role)].is_empty()) return true;
  }
  return false;
}

}  // namespace

Diagnostic over_limit_diagnostic() {
  return {"the file defines more than the reader will hold, and the rest counts as unknown",
          "record a shorter time with --duration"};
}

std::string Diagnostic::text() const {
  std::string line(count == 1 && !what_of_one.empty() ? what_of_one : what);
  if (count == 1 && what_of_one.empty()) {
    line += " (1 in all)";
  } else if (count > 0) {
    line = fmt::format("{} {}", count_text(count), line);
  }
  if (until_ns) line += fmt::format(" {} into the run", time_text(*until_ns));
  if (cpu_ns > 0) line += fmt::format(", with {} of CPU time", time_text(cpu_ns));
  return cure.empty() ? line : line + "; " + cure;
}

std::vector<Diagnostic> diagnostics_on(const Process& process, const Damage& damage) {
  std::vector<Diagnostic> diagnostics;
  add_ending_diagnostics(process, diagnostics);
  if (const auto& progress = process.gpu_progress;
      process.gpu_tracer && !(progress && progress->is_final)) {
    diagnostics.push_back(
        {.what = "GPU records are complete only for work launched up to",
         .cure = "CUDA still held later ones when the file stopped, or was no longer traced",
         .until_ns = progress ? narrow(process.to_run_time(progress->complete_ns)) : 0});
  }
  for (std::string& line : damage.describe(process.path)) diagnostics.push_back({std::move(line)});
  for (const format::Notice& notice : process.notices) {
    if (!notice.text.empty()) diagnostics.push_back({notice.text});
  }
  for (size_t kind = 0; kind < process.losses.size(); ++kind) {
    constexpr LossDescription kLater{false, "losses are of a kind that this version does not know",
                                     "use the hpcprof-report of the release that recorded them"};
    const LossDescription& loss = kind < std::size(kLosses) ? kLosses[kind] : kLater;
    if (process.losses[kind] == 0) continue;
    diagnostics.push_back({std::string(loss.what), std::string(loss.cure), process.losses[kind]});
  }
  if (!process.replays.empty() && process.replays.front().groups != 0) {
    diagnostics.push_back({"launches ran alone for their counters",
                           "wall time includes that, but the times of CUDA calls and ranges leave "
                           "it out",
                           process.replays.size(), 0, "launch ran alone for its counters"});
  } else if (!process.replays.empty()) {
    diagnostics.push_back(
        {"launches were replayed for their counters",
         "wall time includes that, but the times of kernels, CUDA calls and ranges "
         "leave it out",
         process.replays.size(), 0, "launch was replayed for its counters"});
  }
  if (process.windows.empty()) {
    diagnostics.push_back(
        {"nothing was recorded, because the window never opened",
         "shorten --delay, or check that the program reaches its --capture-range"});
  }
  if (const auto main = process.thread_times.find(format::kMainThread);
      main != process.thread_times.end() && main->second.stopped_ns >= 10 * kMillisecond) {
    diagnostics.push_back(
        {"the process was suspended for a while, which counts as wall time but not as work",
         "`ranks` has the time as stopped_ns"});
  }
  if (process.over_limit) diagnostics.push_back(over_limit_diagnostic());
  return diagnostics;
}

std::vector<Diagnostic> diagnostics_on(const Profile& profile) {
  std::vector<Diagnostic> diagnostics = diagnostics_on(*profile.process, profile.damage);
  if (!profile.process->over_limit &&
      (profile.definitions.over_limit || profile.nodes.size() >= kMaxStackNodes)) {
    diagnostics.push_back(over_limit_diagnostic());
  }
  if (lacks_definitions(profile)) {
    diagnostics.push_back(
        {"some events lost their definitions, and count as [unknown call] or "
         "[unknown code]"});
  }
  diagnostics.insert(diagnostics.end(), profile.diagnostics.begin(), profile.diagnostics.end());
  if (!profile.untraced_mpi.empty()) {
    diagnostics.push_back(
        {profile.untraced_mpi + ", so time in MPI, waits and efficiency are unknown",
         "link MPI as a shared library, and load it without dlmopen"});
  }
  if (profile.unsplit > 0) {
    diagnostics.push_back(
        {"calls, operations or samples are left out, because they are known only as "
         "totals that cross --from or --to",
         "widen the interval, or record without --threshold", profile.unsplit});
  }
  add_unsampled(profile, diagnostics);
  return diagnostics;
}

void DiagnosticMerger::add(const Process& process, const std::vector<Diagnostic>& diagnostics) {
  for (const Diagnostic& diagnostic : diagnostics) {
    const auto [place, is_new] = places_.try_emplace(diagnostic.what, entries_.size());
    if (is_new)
      entries_.push_back(
          {{diagnostic.what, diagnostic.cure, 0, 0, diagnostic.what_of_one}, {}, {}});
    Entry& entry = entries_[place->second];
    add_to(entry.diagnostic.count, diagnostic.count);
    add_to(entry.diagnostic.cpu_ns, diagnostic.cpu_ns);
    if (diagnostic.until_ns) {
      entry.diagnostic.until_ns =
          std::min(*diagnostic.until_ns, entry.diagnostic.until_ns.value_or(kUnbounded));
    }
    if (process.mpi) {
      entry.ranks.push_back(process.mpi->rank);
    } else if (process.pid()) {
      entry.pids.push_back(static_cast<int32_t>(process.facts.pid));
    }
  }
}

std::vector<std::string> DiagnosticMerger::lines() const {
  std::vector<std::string> lines;
  for (const Entry& entry : entries_) {
    std::vector<std::string> who;
    if (!entry.ranks.empty()) who.push_back(numbered("rank", entry.ranks));
    if (!entry.pids.empty()) who.push_back(numbered("pid", entry.pids));
    lines.push_back((who.empty() ? "" : joined(who, " and ") + ": ") + entry.diagnostic.text());
  }
  return lines;
}

}  // namespace hpcprof::report
