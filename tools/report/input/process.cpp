#include "tools/report/input/process.h"

#include <algorithm>

#include "common/base/text.h"

namespace hpcprof::report {
namespace {

// How much of `interval` lies in the spans of `items`, which are in order and apart.
template <class Item>
uint64_t covered_ns(const std::vector<Item>& items, const std::vector<uint64_t>& before_ns,
                    Interval interval, auto span_of) {
  const auto up_to = [&](uint64_t time_ns) -> uint64_t {
    const auto after = std::partition_point(items.begin(), items.end(), [&](const Item& item) {
      return span_of(item).begin_ns < time_ns;
    });
    if (after == items.begin()) return 0;
    return before_ns[static_cast<size_t>(after - items.begin()) - 1] +
           span_of(after[-1]).clip({0, time_ns}).length();
  };
  return saturating_sub(up_to(interval.end_ns), up_to(interval.begin_ns));
}

}  // namespace

ChunkReader Process::records() const {
  if (!imported) return ChunkReader(path, file_bytes);
  return ChunkReader(imported->records_path, imported->records_bytes, imported->records_start);
}

std::optional<int32_t> Process::rank() const {
  return mpi ? std::optional(mpi->rank) : std::nullopt;
}

std::optional<uint32_t> Process::pid() const {
  return identified && (!imported || imported->has_pid) ? std::optional(facts.pid) : std::nullopt;
}

std::string Process::label() const {
  if (mpi) return "rank " + std::to_string(mpi->rank);
  return pid() ? "pid " + std::to_string(facts.pid) : std::string(file_name(path));
}

WideTime Process::unix_offset_ns() const {
  return status ? status->unix_offset_ns : WideTime{facts.start_unix_ns} - facts.start_ns;
}

const std::vector<int32_t>& Process::cpus_of(uint32_t thread) const {
  static const std::vector<int32_t> kNone;
  if (thread == format::kMainThread) return cpus;
  const auto found = other_threads_cpus.find(thread);
  return found == other_threads_cpus.end() ? kNone : found->second;
}

const format::Device& Process::device(uint32_t id) const {
  static const format::Device kUnknown;
  const auto found = devices.find(id);
  return found == devices.end() ? kUnknown : found->second;
}

std::string Process::unavailable(std::string_view source) const {
  for (const format::Notice& notice : notices) {
    if (notice.unavailable == source) return notice.text.empty() ? "no reason given" : notice.text;
  }
  const Role role = sources.role_of(source);
  if (role == Role::kCommunication && is_worker)
    return "torchrun's ranks do not communicate through MPI";
  if (source == "roofline") return has_roofline ? "" : "record with --roofline";
  if (source == "cpu" && !imported) {
    if (!identified) return "the sampling period was lost with the process's record";
    return facts.period_ns == 0 ? "sampling was off; record with a --frequency above 0" : "";
  }
  if (sources.traces(role)) return "";
  const auto traced = split(facts.traced, ',');
  if (!identified || std::find(traced.begin(), traced.end(), source) != traced.end()) return "";
  if (imported) {
    return "this " + std::string(imported->tool) +
           " trace has no such data; record with hpcprof-run";
  }
  return "it was not traced; record with --trace " + std::string(source);
}

uint64_t Process::recorded_ns(Interval interval) const {
  return covered_ns(windows, recorded_before_ns, interval, [](Interval window) { return window; });
}

uint64_t Process::unlisted_ns(Interval interval) const {
  return covered_ns(unlisted, unlisted_before_ns, interval, [](Interval gap) { return gap; });
}

uint64_t Process::replayed_ns(Interval interval) const {
  return covered_ns(replays, replayed_before_ns, interval, [](const format::Replay& replay) {
    return Interval{replay.start_ns, replay.stop_ns};
  });
}

Interval Process::from_run_time(Interval interval) const {
  return {interval.begin_ns == 0 ? 0 : to_own_time(interval.begin_ns),
          interval.end_ns == kUnbounded ? kUnbounded : to_own_time(interval.end_ns)};
}

}  // namespace hpcprof::report
