#include "writer/tracks/track.h"

#include "writer/buffers/burst_entries.h"
#include "writer/recorder.h"

namespace hpcprof {
namespace {

// A thread counts as polling until this long after its last empty poll.
constexpr uint64_t kPollingPause = 200 * kMillisecond;

using OperationRecords = format::RecordList<format::Send, format::Post, format::Receive,
                                            format::Completion, format::Collective, format::Access>;

}  // namespace

void Track::drain(size_t chunk_bytes, const std::function<size_t()>& on_full) {
  // The open-call slot is read before the ring, so that if its call ends meanwhile, the ring shows
  // that.
  if (const auto entered = log_.open_call.read()) entered_ = *entered;
  untimed_poll_ = log_.spin.open_site();
  const UntimedPollsEntry latest_polls = log_.spin.latest();
  const uint64_t drain_ns = context_.clock.to_ns(log_.now());
  log_.calls.consume_runs([&](RingEntries& entries) {
    const uint32_t kind = entries.kind();
    if (kind < CallEntry::kType.kind) {
      take_operation(kind, entries.payload());
      return entries.pop();
    }
    if (chunk_.records.size() >= chunk_bytes) chunk_bytes = on_full();
    // Near the size limit, a chunk must not grow by a whole run.
    const bool takes_runs = chunk_bytes >= 8 * RingEntries::kRunBytes;
    if (is_team_entry(kind)) return teams_.take(entries, takes_runs);
    if (kind != CallEntry::kType.kind) {
      take_other(kind, entries.payload(), entries.payload_bytes());
      return entries.pop();
    }
    take_call(entries.as<CallEntry>(), [](bool /*is_listed*/) {});
    entries.pop();
    if (takes_runs && lists_next_calls()) list_calls(entries);
  });
  count_polls(latest_polls);
  // The rest of their time counts as idle, if their spin goes on.
  if (!untimed_polls_.empty())
    end_spin(std::min(call_.end_ns + untimed_polls_.inside_ns(), drain_ns));
  log_.spin.time_next_poll();
  log_.samples.consume([&](uint32_t kind, const void* payload, size_t bytes) {
    if (chunk_.records.size() + context_.definitions.fresh.size() >= chunk_bytes)
      chunk_bytes = on_full();
    if (take_burst_entry(kind, payload, bytes, context_, chunk_)) return;
    const auto& entry = *static_cast<const SampleEntry*>(payload);
    take_sample(entry, words_after(entry, bytes));
  });
  if (log_.os_calls != nullptr) {
    const uint64_t lost = log_.os_calls->consume([&](const OsCallEntry& entry) {
      if (chunk_.records.size() >= chunk_bytes) chunk_bytes = on_full();
      os_calls_.take(entry);
    });
    log_.recorder.count(LossKind::kOsCallsDropped, lost);
  }
  if (chunk_.records.size() >= 2 * chunk_bytes)
    on_full();  // One call can have any number of operations.
}

void Track::take_other(uint32_t kind, const void* payload, size_t bytes) {
  if (kind == StallEntry::kType.kind)
    return gaps_.add_stall(*static_cast<const StallEntry*>(payload));
  if (kind == UntimedPollsEntry::kType.kind)
    return count_polls(*static_cast<const UntimedPollsEntry*>(payload));
  if (kind == SpinEndEntry::kType.kind) {
    const uint64_t end_ns = context_.clock.to_ns(static_cast<const SpinEndEntry*>(payload)->ticks);
    if (end_ns > call_.end_ns) untimed_polls_.learn_turns(end_ns - call_.end_ns);
    return end_spin(end_ns);
  }
  if (kind != WalkedCallEntry::kType.kind) return ranges_.take(kind, payload, bytes);
  const auto& entry = *static_cast<const WalkedCallEntry*>(payload);
  take_call(entry.call,
            [&](bool is_listed) { take_walk(entry, words_after(entry, bytes), is_listed); });
}

bool Track::lists_next_calls() const {
  return call_.has_record && !has_gap_ && call_.counted && polling_since_ns_ == 0 &&
         polls_.empty() && context_.detail == Detail::kEverything && context_.threshold_ns == 0 &&
         context_.window.is_open() && context_.window.holds(call_.end_ns) && !gaps_.has_stall();
}

// Does what take_call and take_operation would, for as long as that is only to list each entry. All
// that it changes is local, since the compiler has to assume that storing a byte changes the rest.
[[gnu::noinline, gnu::flatten]] void Track::list_calls(RingEntries& entries) {
  RingEntries rest = entries;
  format::RecordCursor out = chunk_.records.open(2 * RingEntries::kRunBytes);
  const TickConverter::Line clock = context_.clock.line();
  const uint64_t most_own_ns = gaps_.own_ns_a_gap();
  const CallEntry* last = nullptr;
  uint64_t end_ns = call_.end_ns, own_ns = 0;
  const auto list = [&]<class... Operations>(format::RecordList<Operations...>, uint32_t kind) {
    return ((kind == Operations::kType.kind &&
             (out.add(Operations(rest.as<Operations>())), rest.pop<Operations>(), true)) ||
            ...);
  };
  while (!rest.empty()) {
    if (rest.kind() != CallEntry::kType.kind) {
      if (!list(OperationRecords{}, rest.kind())) break;
      continue;
    }
    const auto& call = rest.as<CallEntry>();
    const uint64_t begin_ns = clock.to_ns(call.begin_ticks);
    if (call.is_poll || begin_ns < end_ns || call.end_ticks < call.begin_ticks) break;
    own_ns += std::min(most_own_ns, begin_ns - end_ns);
    end_ns = clock.to_ns(call.end_ticks);
    out.add(format::Call{begin_ns, end_ns, call.site});
    last = &call;
    rest.pop<CallEntry>();
  }
  chunk_.records.close(out);
  entries = rest;
  if (last == nullptr) return;
  const uint64_t begin_ns = clock.to_ns(last->begin_ticks);
  gaps_.add_own(call_.end_ns, begin_ns, own_ns);
  chunk_.cover(begin_ns, end_ns);
  call_ = {last->begin_ticks, begin_ns, end_ns, last->site, true, true};
}

// A drain may have seen some of them, or later ones, before they were in the ring.
void Track::count_polls(const UntimedPollsEntry& polls) {
  const auto calls = static_cast<int32_t>(polls.until - untimed_until_);
  if (calls <= 0) return;
  untimed_polls_.add(polls.site, calls);
  untimed_until_ = polls.until;
}

// The untimed polls fill the time from the latest call to `end_ns`.
[[gnu::noinline]] void Track::end_spin(uint64_t end_ns) {
  const uint64_t begin_ns = call_.end_ns;
  call_.end_ns = std::max(begin_ns, end_ns);
  gaps_.add_spin(call_.end_ns - begin_ns);
  if (!call_.counted || !context_.window.holds(begin_ns)) return untimed_polls_.clear();
  const uint64_t idle_ns = untimed_polls_.move_to(polls_, begin_ns, call_.end_ns);
  polls_.at(call_.site, begin_ns, call_.end_ns).idle_ns += idle_ns;
  chunk_.cover(begin_ns, call_.end_ns);
}

// Returns the idle time from the latest call to `next`, if that is an empty poll.
uint64_t Track::take_gap(const CallEntry& next, uint64_t end_ns) {
  const uint64_t ns = end_ns - call_.end_ns;
  if (polling_since_ns_ == 0 || !next.is_poll || !gaps_.is_idle(ns, next)) {
    gaps_.add_gap(call_.end_ns, end_ns, next);
    return 0;
  }
  gaps_.skip_gap(next);
  if (next.is_empty_poll) return ns;
  polls_.at(call_.site, call_.end_ns, end_ns).idle_ns += ns;
  chunk_.cover(call_.end_ns, end_ns);
  return 0;
}

[[gnu::flatten]] void Track::take_call(const CallEntry& entry, auto before_record) {
  if (!untimed_polls_.empty()) {
    end_spin(std::min(call_.end_ns + untimed_polls_.turns_ns(),
                      context_.clock.to_ns(entry.begin_ticks)));
  }
  // Each calibration shifts the conversion by a few nanoseconds, which must not reorder calls.
  uint64_t begin_ns = std::max(context_.clock.to_ns(entry.begin_ticks), call_.end_ns);
  uint64_t end_ns = std::max(context_.clock.to_ns(entry.end_ticks), begin_ns);
  const uint64_t entered_ns = begin_ns;
  const bool counted = context_.window.clip(begin_ns, end_ns);
  uint64_t idle_ns = 0;
  if (counted && call_.counted) {
    idle_ns = take_gap(entry, entered_ns);
  } else {
    gaps_.skip_gap(entry);
  }
  if (!entry.is_empty_poll) {
    polling_since_ns_ = 0;
  } else if (polling_since_ns_ == 0 || entered_ns - call_.end_ns > kPollingPause) {
    polling_since_ns_ = entered_ns;
  }
  call_ = {entry.begin_ticks, begin_ns, end_ns, entry.site, counted, false};
  if (!counted) return;
  chunk_.cover(begin_ns, end_ns);
  if (entry.is_estimated) {
    polls_.at(entry.site, begin_ns, begin_ns).estimated_ns += end_ns - begin_ns;
  } else if (entry.is_empty_poll) {
    untimed_polls_.learn(entry.site, std::max(end_ns - begin_ns, context_.clock_read_ns + 1) -
                                         context_.clock_read_ns);
  }
  if (entry.is_empty_poll || !context_.lists(end_ns - begin_ns)) {
    SiteTotals& totals = entry.is_empty_poll ? polls_ : chunk_.unlisted;
    totals.add_call(entry.site, begin_ns, end_ns).idle_ns += idle_ns;
    return before_record(false);
  }
  if (!polls_.empty()) polls_.move_to(chunk_.records, true);
  before_record(true);
  chunk_.records.add(format::Call{begin_ns, end_ns, entry.site});
  call_.has_record = true;
}

[[gnu::noinline]] void Track::take_walk(const WalkedCallEntry& entry,
                                        std::span<const stacks::CodeAddress> frames,
                                        bool is_listed) {
  const uint32_t path = context_.definitions.intern_path(call_.site, frames, entry.is_complete);
  const uint64_t ns = call_.end_ns - call_.begin_ns;
  const uint64_t ticks = entry.call.end_ticks - entry.call.begin_ticks + 1;
  const uint64_t others = ticks < entry.threshold_ticks ? entry.threshold_ticks - ticks : 0;
  const format::PathTotal one{call_.begin_ns,        call_.end_ns,       path, is_listed, 1, ns,
                              others * 1000 / ticks, others * ns / ticks};
  if (is_listed) return chunk_.records.add(one);
  const auto [known, is_new] = paths_.try_emplace(path, one);
  if (is_new) return;
  format::PathTotal& total = known->second;
  total.end_ns = one.end_ns;
  total.calls += one.calls;
  total.total_ns += one.total_ns;
  total.other_millicalls += one.other_millicalls;
  total.other_ns += one.other_ns;
}

[[gnu::flatten]] void Track::take_operation(uint32_t kind, const void* payload) {
  const auto take_one_of = [&]<class... Operations>(format::RecordList<Operations...>) {
    (void)((kind == Operations::kType.kind &&
            (take(*static_cast<const Operations*>(payload)), true)) ||
           ...);
  };
  take_one_of(OperationRecords{});
}

template <class Operation>
void Track::take(const Operation& operation) {
  if (has_gap_ || context_.detail == Detail::kTotals ||
      (!call_.counted && context_.window.is_over())) {
    if (!has_gap_) open_gap();
    if (call_.counted) fold(operation);
    return folded_operations_.add(operation);
  }
  if (!call_.has_record) chunk_.records.add(format::Unlisted{call_.site, call_.counted});
  call_.has_record = true;
  chunk_.cover(call_.begin_ns, call_.end_ns);
  chunk_.records.add(operation);
}

[[gnu::noinline]] void Track::open_gap() {
  chunk_.records.add(format::Gap{call_.counted ? call_.end_ns : call_.begin_ns});
  chunk_.cover(call_.begin_ns, call_.end_ns);
  has_gap_ = true;
}

void Track::resume(uint64_t most_bytes) {
  if (!has_gap_ || context_.window.is_over()) return;
  if (!folded_operations_.resume(chunk_.records, latest_call(), most_bytes)) return;
  chunk_.cover(call_.end_ns, call_.end_ns);
  has_gap_ = call_.has_record = false;
}

[[gnu::noinline]] void Track::fold(const format::Send& send) {
  fold_bytes(call_.site, send.bytes, 0);
  format::Traffic& traffic = traffic_[send.peer];
  traffic = {send.peer, traffic.messages + 1, traffic.bytes + send.bytes};
}

[[gnu::noinline]] void Track::fold_bytes(uint32_t site, uint64_t sent, uint64_t received) {
  chunk_.cover(call_.begin_ns, call_.end_ns);
  if (sent == 0 && received == 0) return;
  format::Summary& summary = chunk_.unlisted.at(site, call_.begin_ns, call_.end_ns);
  summary.bytes_sent += sent;
  summary.bytes_received += received;
}

void Track::take_sample(const SampleEntry& entry, std::span<const stacks::CodeAddress> frames) {
  const uint64_t time_ns = context_.clock.to_ns(entry.ticks);
  if (!context_.window.holds(time_ns)) return;
  chunk_.cover(time_ns - time_ns % kMicrosecond, time_ns);
  const uint32_t frame = context_.definitions.intern_stack(frames, entry.is_complete);
  if (context_.poll_period_ns != 0) context_.frames_since_poll.push_back(frame);
  const format::Sample sample{time_ns, frame, entry.periods, entry.state};
  off_cpu_.add_tick(sample);
  if (context_.has_room()) return chunk_.records.add(sample);
  format::SampleTotal& total = samples_[{frame, entry.state}];
  total = {frame, total.samples + 1, total.periods + entry.periods, entry.state};
}

const EventChunk& Track::add_totals() {
  polls_.move_to(chunk_.records, true);
  gaps_.add_totals(chunk_.records);
  for (const auto& [path, total] : paths_) chunk_.records.add(total);
  paths_.clear();
  for (const auto& [peer, traffic] : traffic_) chunk_.records.add(traffic);
  counts_.add_totals();
  os_calls_.add_totals();
  teams_.add_totals();
  for (const auto& [frame, total] : samples_) chunk_.records.add(total);
  traffic_.clear();
  samples_.clear();
  chunk_.unlisted.move_to(chunk_.records, false);
  return chunk_;
}

void Track::seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out) {
  add_totals();
  chunk_.seal(log_.number, packer, sequence, out);
}

void Track::add_open(format::Encoder& status, uint64_t now_ns) const {
  if (const auto open = open_call(now_ns)) status.add(*open);
  ranges_.add_open(status, now_ns);
}

std::optional<format::OpenCall> Track::open_call(uint64_t now_ns) const {
  const bool inside = entered_.begin_ticks > call_.begin_ticks;
  const bool polling = entered_.kind == OpenCallSlot::Kind::kPoll && polling_since_ns_ != 0 &&
                       now_ns < call_.end_ns + kPollingPause;
  if (!inside && !polling) {
    if (untimed_poll_ == 0 || polling_since_ns_ == 0) return std::nullopt;
    return format::OpenCall{.thread = log_.number,
                            .site = untimed_poll_,
                            .begin_ns = std::min(call_.end_ns, now_ns),
                            .more = true};
  }
  const uint64_t begin_ns = std::max(context_.clock.to_ns(entered_.begin_ticks), call_.end_ns);
  format::OpenCall open;
  open.thread = log_.number;
  open.site = entered_.site;
  open.begin_ns = std::min(polling ? polling_since_ns_ : begin_ns, now_ns);
  open.comm = entered_.comm;
  open.collective = entered_.kind == OpenCallSlot::Kind::kCollective;
  open.polling = polling;
  open.more = entered_.awaited_count > OpenCallSlot::kMaxPeers;
  for (uint32_t i = 0; i < entered_.listed(); ++i) {
    open.peers.push_back(entered_.awaited[i].peer);
    open.tags.push_back(entered_.awaited[i].tag);
  }
  return open;
}

}  // namespace hpcprof
