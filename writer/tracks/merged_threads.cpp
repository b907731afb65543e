#include "writer/tracks/merged_threads.h"

#include <algorithm>

#include "common/format/decoder.h"

namespace hpcprof {
namespace {

using TotalKey = std::pair<uint64_t, uint64_t>;

// Totals of one kind with equal keys become one.
TotalKey total_key(const format::Gap& /*gap*/) { return {}; }
TotalKey total_key(const format::Summary& total) { return {total.site, total.polls}; }
TotalKey total_key(const format::PathTotal& total) { return {total.path, 0}; }
TotalKey total_key(const format::OwnTime& /*total*/) { return {}; }
TotalKey total_key(const format::Traffic& total) { return {total.peer, 0}; }
TotalKey total_key(const format::EventTotal& total) { return {total.event, total.frame}; }
TotalKey total_key(const format::TeamTotal& total) { return {total.site, total.level}; }
TotalKey total_key(const format::SampleTotal& total) {
  return {total.frame, static_cast<uint64_t>(total.state)};
}
TotalKey total_key(const format::OffCpuTotal& total) {
  return {uint64_t{total.frame} << 32 | total.blocker, static_cast<uint64_t>(total.state)};
}
TotalKey total_key(const format::OsTotal& total) {
  return {uint64_t{total.site} << 32 | total.file, format::reads(total.effect)};
}

template <class Record>
void add_fields(Record& sum, const Record& more, auto... fields) {
  ((sum.*fields += more.*fields), ...);
}

template <class Total>
void add_calls(Total& sum, const Total& more) {
  if (more.calls != 0)
    sum.min_ns = sum.calls != 0 ? std::min(sum.min_ns, more.min_ns) : more.min_ns;
  sum.max_ns = std::max(sum.max_ns, more.max_ns);
  add_fields(sum, more, &Total::calls, &Total::total_ns);
}

void add_total(format::Gap& sum, const format::Gap& more) {
  sum.time_ns = std::min(sum.time_ns, more.time_ns);
}

void add_total(format::Summary& sum, const format::Summary& more) {
  using T = format::Summary;
  add_calls(sum, more);
  add_fields(sum, more, &T::bytes_sent, &T::bytes_received, &T::idle_ns, &T::estimated_ns);
}

void add_total(format::PathTotal& sum, const format::PathTotal& more) {
  using T = format::PathTotal;
  add_fields(sum, more, &T::calls, &T::total_ns, &T::other_millicalls, &T::other_ns);
}

void add_total(format::OwnTime& sum, const format::OwnTime& more) { sum.total_ns += more.total_ns; }

void add_total(format::Traffic& sum, const format::Traffic& more) {
  add_fields(sum, more, &format::Traffic::messages, &format::Traffic::bytes);
}

void add_total(format::SampleTotal& sum, const format::SampleTotal& more) {
  add_fields(sum, more, &format::SampleTotal::samples, &format::SampleTotal::periods);
}

void add_total(format::OffCpuTotal& sum, const format::OffCpuTotal& more) {
  add_fields(sum, more, &format::OffCpuTotal::samples, &format::OffCpuTotal::length_us);
}

void add_total(format::EventTotal& sum, const format::EventTotal& more) {
  using T = format::EventTotal;
  add_fields(sum, more, &T::samples, &T::value, &T::estimated);
}

void add_total(format::TeamTotal& sum, const format::TeamTotal& more) {
  using T = format::TeamTotal;
  sum.threads = std::max(sum.threads, more.threads);
  add_fields(sum, more, &T::wall_ns, &T::thread_ns, &T::imbalance_ns, &T::busy_ns,
             &T::unmeasured_ns);
}

void add_total(format::OsTotal& sum, const format::OsTotal& more) {
  add_calls(sum, more);
  sum.bytes += more.bytes;
  sum.bytes_unknown |= more.bytes_unknown;
}

}  // namespace

struct MergedThreads::Reader {
  // Stops at the first record that is no total, and then returns false.
  bool read(const EventChunk& chunk) {
    for (format::Decoder decoder(chunk.records.payload()); !decoder.is_done();) {
      if (!decoder.visit_next(*this) || !std::exchange(is_total, false)) return false;
    }
    return true;
  }

  template <class Total>
  requires requires(const Total& total) { total_key(total); }
  void operator()(const Total& total) {
    is_total = true;
    if (into == nullptr) return;
    auto& sums = std::get<std::map<TotalKey, Total>>(into->totals_);
    const auto [known, is_new] = sums.try_emplace(total_key(total), total);
    if (is_new) return;
    Total& sum = known->second;
    add_total(sum, total);
    if constexpr (Total::kType.timing == format::Timing::kSpan) {
      sum.begin_ns = std::min(sum.begin_ns, total.begin_ns);
      sum.end_ns = std::max(sum.end_ns, total.end_ns);
    }
  }

  MergedThreads* into = nullptr;
  bool is_total = false;
};

bool MergedThreads::can_take(Track& track) { return Reader{}.read(track.add_totals()); }

void MergedThreads::take(Track& track, const format::ThreadTime& time) {
  using T = format::ThreadTime;
  const EventChunk& chunk = track.add_totals();
  Reader{this}.read(chunk);
  chunk_.cover(chunk);
  add_fields(time_, time, &T::wall_ns, &T::user_ns, &T::kernel_ns, &T::blocked_ns, &T::runnable_ns,
             &T::stopped_ns);
  if (track.folded_operations() == nullptr) return;
  operations_.add(*track.folded_operations());
  if (!latest_call_ || latest_call_->end_ns < track.latest_call().end_ns)
    latest_call_ = track.latest_call();
}

void MergedThreads::resume(uint64_t most_bytes) {
  if (!latest_call_) return;
  add_totals();
  if (!operations_.resume(chunk_.records, *latest_call_, most_bytes)) return;
  chunk_.cover(latest_call_->end_ns, latest_call_->end_ns);
  latest_call_.reset();
}

void MergedThreads::add_totals() {
  const auto move_out = [&](auto& sums) {
    for (const auto& [key, sum] : sums) chunk_.records.add(sum);
    sums.clear();
  };
  std::apply([&](auto&... sums) { (move_out(sums), ...); }, totals_);
}

void MergedThreads::seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out) {
  add_totals();
  chunk_.seal(time_.thread, packer, sequence, out);
}

}  // namespace hpcprof
