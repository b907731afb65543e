#include "writer/track.h"

namespace hpcprof {
namespace {

// A thread counts as polling until this long after its last empty poll.
constexpr uint64_t kPollingPause = 200 * kMillisecond;

}  // namespace

format::Summary& SiteTotals::at(uint32_t site, uint64_t begin_ns, uint64_t end_ns) {
  if (site >= position_.size()) position_.resize(site + 1);
  if (position_[site] == 0) {
    used_.push_back({.begin_ns = begin_ns, .site = site});
    position_[site] = static_cast<uint32_t>(used_.size());
  }
  format::Summary& summary = used_[position_[site] - 1];
  summary.end_ns = end_ns;
  return summary;
}

void SiteTotals::add_call(uint32_t site, uint64_t begin_ns, uint64_t end_ns) {
  format::Summary& summary = at(site, begin_ns, end_ns);
  const uint64_t duration = end_ns - begin_ns;
  summary.min_ns = summary.calls == 0 ? duration : std::min(summary.min_ns, duration);
  summary.max_ns = std::max(summary.max_ns, duration);
  summary.total_ns += duration;
  ++summary.calls;
}

void SiteTotals::move_to(format::Encoder& out, bool polls) {
  for (format::Summary& summary : used_) {
    summary.polls = polls;
    out.add(summary);
    position_[summary.site] = 0;
  }
  used_.clear();
}

void Track::drain(size_t chunk_bytes, const std::function<void()>& on_full) {
  // The slot comes first: if its call ends meanwhile, the ring will show that.
  if (const auto entered = log_.open_call.read()) entered_ = *entered;
  log_.calls.consume([&](uint32_t kind, const void* payload, size_t /*bytes*/) {
    if (kind != CallEntry::kType.kind) return take_operation(kind, payload);
    if (events_.size() >= chunk_bytes) on_full();
    take_call(*static_cast<const CallEntry*>(payload));
  });
  log_.samples.consume([&](uint32_t /*kind*/, const void* payload, size_t bytes) {
    const auto* entry = static_cast<const SampleEntry*>(payload);
    if (events_.size() + context_.definitions.fresh.size() >= chunk_bytes) on_full();
    take_sample(*entry, {reinterpret_cast<const stacks::CodeAddress*>(entry + 1),
                         (bytes - sizeof *entry) / sizeof(stacks::CodeAddress)});
  });
  if (events_.size() >= 2 * chunk_bytes) on_full();  // One call can have any number of operations.
}

void Track::cover(uint64_t begin_ns, uint64_t end_ns) {
  first_ns_ = std::min(first_ns_, begin_ns);
  last_ns_ = std::max(last_ns_, end_ns);
}

void Track::take_call(const CallEntry& entry) {
  // Each calibration shifts the conversion by a few nanoseconds, which must not reorder calls.
  uint64_t begin_ns = std::max(context_.clock.to_ns(entry.begin_ticks), call_.end_ns);
  uint64_t end_ns = std::max(context_.clock.to_ns(entry.end_ticks), begin_ns);
  if (!entry.is_empty_poll) {
    polling_since_ns_ = 0;
  } else if (polling_since_ns_ == 0 || begin_ns - call_.end_ns > kPollingPause) {
    polling_since_ns_ = begin_ns;
  }
  const bool counted = context_.window.clip(begin_ns, end_ns);
  call_ = {entry.begin_ticks, begin_ns, end_ns, entry.site, counted, false};
  if (!counted) return;
  cover(begin_ns, end_ns);
  if (entry.is_empty_poll) return polls_.add_call(entry.site, begin_ns, end_ns);
  const bool is_long_enough = end_ns - begin_ns >= context_.threshold_ns;
  if (!is_long_enough || context_.detail != Detail::kEverything) {
    context_.folded += is_long_enough ? 1 : 0;
    return unlisted_.add_call(entry.site, begin_ns, end_ns);
  }
  if (!polls_.empty()) polls_.move_to(events_, true);
  events_.add(format::Call{begin_ns, end_ns, entry.site});
  call_.has_record = true;
}

void Track::take_operation(uint32_t kind, const void* payload) {
  const auto take_one_of = [&]<class... Operations>(format::RecordList<Operations...>) {
    (void)((kind == Operations::kType.kind &&
            (take(*static_cast<const Operations*>(payload)), true)) ||
           ...);
  };
  take_one_of(format::RecordList<format::Send, format::Post, format::Receive, format::Completion,
                                 format::Collective, format::Access>{});
}

template <class Operation>
void Track::take(const Operation& operation) {
  if (context_.detail == Detail::kTotals || (!call_.counted && context_.window.is_over())) {
    if (!has_gap_) {
      events_.add(format::Gap{});
      cover(call_.begin_ns, call_.end_ns);
    }
    has_gap_ = true;
    if (call_.counted) fold(operation);
    return;
  }
  if (!call_.has_record) events_.add(format::Unlisted{call_.site, call_.counted});
  call_.has_record = true;
  cover(call_.begin_ns, call_.end_ns);
  events_.add(operation);
}

void Track::fold(const format::Send& send) {
  fold_bytes(call_.site, send.bytes, 0);
  format::Traffic& traffic = traffic_[send.peer];
  traffic = {send.peer, traffic.messages + 1, traffic.bytes + send.bytes};
}

void Track::fold_bytes(uint32_t site, uint64_t sent, uint64_t received) {
  cover(call_.begin_ns, call_.end_ns);
  if (sent == 0 && received == 0) return;
  format::Summary& summary = unlisted_.at(site, call_.begin_ns, call_.end_ns);
  summary.bytes_sent += sent;
  summary.bytes_received += received;
}

void Track::take_sample(const SampleEntry& entry, std::span<const stacks::CodeAddress> frames) {
  uint64_t time_ns = context_.clock.to_ns(entry.ticks);
  if (!context_.window.clip(time_ns, time_ns)) return;
  cover(time_ns - time_ns % kMicrosecond, time_ns);
  const uint32_t frame = context_.definitions.intern_stack(frames, entry.is_complete);
  if (context_.detail == Detail::kEverything) {
    return events_.add(format::Sample{time_ns, frame, entry.periods});
  }
  ++context_.folded;
  format::SampleTotal& total = samples_[frame];
  total = {frame, total.samples + 1, total.periods + entry.periods};
}

void Track::seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out) {
  if (!has_events()) return;
  polls_.move_to(events_, true);
  unlisted_.move_to(events_, false);
  for (const auto& [peer, traffic] : traffic_) events_.add(traffic);
  for (const auto& [frame, total] : samples_) events_.add(total);
  packer.pack({.kind = format::ChunkKind::kEvents,
               .sequence = sequence++,
               .thread = log_.number,
               .first_ns = first_ns_,
               .last_ns = last_ns_},
              events_.payload(), out);
  traffic_.clear();
  samples_.clear();
  events_.clear();
  first_ns_ = UINT64_MAX;
  last_ns_ = 0;
}

std::optional<format::OpenCall> Track::open_call(uint64_t now_ns) const {
  const bool inside = entered_.begin_ticks > call_.begin_ticks;
  const bool polling = entered_.kind == OpenCallSlot::Kind::kPoll && polling_since_ns_ != 0 &&
                       now_ns < call_.end_ns + kPollingPause;
  if (!inside && !polling) return std::nullopt;
  const uint64_t begin_ns = std::max(context_.clock.to_ns(entered_.begin_ticks), call_.end_ns);
  format::OpenCall open;
  open.thread = log_.number;
  open.site = entered_.site;
  open.begin_ns = std::min(polling ? polling_since_ns_ : begin_ns, now_ns);
  open.comm = entered_.comm;
  open.collective = entered_.kind == OpenCallSlot::Kind::kCollective;
  open.polling = polling;
  open.more = entered_.awaited_count > OpenCallSlot::kMostPeers;
  for (uint32_t i = 0; i < std::min(entered_.awaited_count, OpenCallSlot::kMostPeers); ++i) {
    open.peers.push_back(entered_.awaited[i].peer);
    open.tags.push_back(entered_.awaited[i].tag);
  }
  return open;
}

}  // namespace hpcprof
