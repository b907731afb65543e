#include "tools/report/matching/wait_states.h"

namespace hpcprof::report {
namespace {

using enum Wait::Tie;

[[gnu::always_inline]] inline const Participant* later(const Participant* a, const Participant* b) {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  if (a->clock == b->clock)
    return std::tie((*a)->post_ns, a->rank) < std::tie((*b)->post_ns, b->rank) ? b : a;
  const auto order = [](const Participant& one) {
    return std::pair(one.clock->run_time(one->post_ns), one.rank);
  };
  return order(*a) < order(*b) ? b : a;
}

bool is_root(const Participant& one) { return one->root == one.rank; }

// If the last recorded member stayed for longer than it kept `waiter`, both waited for another.
bool is_main_cause(const Participant& last, const Participant& waiter) {
  if (!last->has(Endpoint::kAwaited) || !waiter->has(Endpoint::kAwaited)) return false;
  const uint64_t came_ns = last.clock->convert(last->post_ns, *waiter.clock);
  return saturating_sub(came_ns, waiter->begin_ns()) > last->length_ns;
}

// The lowest rank that follows one of `members` in the communicator and is not among them.
std::optional<int32_t> absent_member(std::span<const Participant> members) {
  std::optional<int32_t> absent;
  for (const Participant& member : members) {
    const int32_t next = member->next_rank;
    if (next < 0 || std::ranges::binary_search(members, next, {}, &Participant::rank)) continue;
    absent = std::min(absent.value_or(next), next);
  }
  return absent;
}

Lateness lateness_of(const Endpoint& endpoint, bool is_send) {
  if (endpoint.role == CallRole::kWinPost) return Lateness::kOneSided;
  if (endpoint.role != CallRole::kOther || endpoint.size != 0) return Lateness::kCollective;
  return is_send ? Lateness::kLateReceiver : Lateness::kLateSender;
}

}  // namespace

[[gnu::always_inline]] inline void ClaimWriter::add(const Participant& waiter, uint64_t until_ns,
                                                    uint64_t cause_ns, int32_t cause,
                                                    uint32_t cause_thread, Lateness kind,
                                                    Wait::Tie tie) {
  const Endpoint& own = *waiter.endpoint;
  const uint64_t call = own.call, begin_ns = own.begin_ns();
  const uint32_t thread = own.thread, site = own.site;
  new (&claims_.append(RankWindow::holding(waiter.rank, call),
                       static_cast<size_t>(waiter.rank))) Wait{
      call, begin_ns, until_ns - begin_ns, cause_ns - until_ns, cause, cause_thread, thread, site,
      kind, tie};
}

[[gnu::always_inline]] inline void ClaimWriter::claim(const Participant& waiter,
                                                      const Participant& partner, Lateness kind,
                                                      Wait::Tie tie) {
  if (!waiter->has(Endpoint::kAwaited) || waiter.rank == partner.rank) return;
  if (!partner->has(Endpoint::kPosted)) return alone(waiter, std::nullopt, false);
  const uint64_t came_ns = partner.clock->convert(partner->post_ns, *waiter.clock);
  const uint64_t until_ns = std::min(came_ns, waiter->end_ns());
  if (came_ns <= waiter->begin_ns()) return;
  if (came_ns > until_ns &&
      (tie != kNeeded || came_ns - until_ns > waiter.clock->error_against(*partner.clock))) {
    return;
  }
  add(waiter, until_ns, partner->post_ns, partner.rank, partner->post_thread, kind, tie);
}

void ClaimWriter::message(const Participant& send, const Participant& receive,
                          uint64_t /*ordinal*/) {
  claim(receive, send, lateness_of(*receive.endpoint, false),
        receive->role == CallRole::kOther ? kNeeded : kPossible);
  claim(send, receive, lateness_of(*send.endpoint, true), kPossible);
}

void ClaimWriter::lock(const Participant& waiter, const Participant& holder, int64_t held_since) {
  const uint64_t free_ns = std::min(
      saturating_sub(waiter.clock->own_time(held_since), waiter->begin_ns()), waiter->length_ns);
  Endpoint blocked = *waiter.endpoint;
  blocked.delay_ns += free_ns;
  blocked.length_ns -= free_ns;
  claim({waiter.rank, waiter.clock, &blocked}, holder, Lateness::kOneSided, kPossible);
}

[[gnu::always_inline]] inline void ClaimWriter::need_the_last(
    std::span<const Participant> members) {
  const Participant* last = &members.front();
  uint64_t longest_ns = (*last)->length_ns;
  for (const Participant& member : members.subspan(1)) {
    last = later(last, &member);
    longest_ns = std::max(longest_ns, member->length_ns);
  }
  const Participant cause = *last;
  for (const Participant& member : members) claim(member, cause, Lateness::kCollective, kNeeded);
  if (longest_ns >= kNoticeableNs) claim_for_early_leavers(members, cause);
}

void ClaimWriter::collective(std::span<const Participant> members) {
  const Endpoint& first = *members.front().endpoint;
  const CallRole role = first.role;
  const bool is_whole = members.size() >= first.size, is_inter = first.has(Endpoint::kIsInter);
  // A file that names the neighbours has signals for them, and then no call waits here.
  const bool is_sparse = role == CallRole::kNeighbours && first.size > 2;
  const bool needs_all = role == CallRole::kBarrier || role == CallRole::kAllToAll;
  if (is_whole && needs_all && !is_inter) [[likely]] {
    return need_the_last(members);
  }
  if (!is_whole || is_sparse) {
    const std::optional<int32_t> absent = is_sparse ? std::nullopt : absent_member(members);
    for (const Participant& member : members) alone(member, absent, false);
    if (is_sparse) return;
  }
  std::array<const Participant*, 2> last_of_side{};
  for (const Participant& member : members) {
    const Participant*& last = last_of_side[member->has(Endpoint::kSecondSide) ? 1 : 0];
    last = later(last, &member);
  }
  const Participant& last = *later(last_of_side[0], last_of_side[1]);
  for (const Participant& member : members) {
    if (!is_whole && !is_main_cause(last, member)) continue;
    if (needs_all || (role == CallRole::kToRoot && is_root(member))) {
      need(member, last_of_side[member->has(Endpoint::kSecondSide) != is_inter ? 1 : 0]);
      if (!is_inter) continue;
    }
    claim(member, last, Lateness::kCollective, kPossible);
  }
  if (is_whole) claim_for_early_leavers(members, last);
  if (role == CallRole::kFromRoot) need_the_root(members);
  if (role == CallRole::kScan) need_those_before(members);
}

// A member that needs only some of the others may leave before the last has come. If most of its
// call passed before the latest entry in it, that entry is what let it go.
void ClaimWriter::claim_for_early_leavers(std::span<const Participant> members,
                                          const Participant& last) {
  const auto entry = [](const Participant& one) { return one.clock->run_time(one->post_ns); };
  std::vector<Participant> by_entry;
  for (const Participant& member : members) {
    if (member->length_ns < kNoticeableNs) continue;
    const int64_t end = member.clock->run_time(member->end_ns());
    if (end >= entry(last)) continue;
    if (by_entry.empty()) {
      by_entry.assign(members.begin(), members.end());
      std::ranges::stable_sort(by_entry, {}, entry);
    }
    const auto after = std::ranges::upper_bound(by_entry, end, {}, entry);
    if (after == by_entry.begin()) continue;
    const uint64_t came_ns = after[-1].clock->convert(after[-1]->post_ns, *member.clock);
    if (saturating_sub(came_ns, member->begin_ns()) > member->length_ns / 2) {
      claim(member, after[-1], Lateness::kCollective, kPossible);
    }
  }
}

void ClaimWriter::need(const Participant& waiter, const Participant* partner) {
  if (partner != nullptr) claim(waiter, *partner, Lateness::kCollective, kNeeded);
}

void ClaimWriter::need_the_root(std::span<const Participant> members) {
  const auto root = std::ranges::find_if(members, is_root);
  if (root == members.end()) return;
  for (const Participant& member : members) {
    if (member->root == (*root)->root) need(member, &*root);
  }
}

void ClaimWriter::need_those_before(std::span<const Participant> members) {
  std::vector<Participant> in_order(members.begin(), members.end());
  std::ranges::stable_sort(in_order, {}, [](const Participant& one) { return one->position; });
  const Participant* last = nullptr;
  for (const Participant& member : in_order) {
    need(member, last);
    last = later(last, &member);
  }
}

// A call that never returned has waited for an absent rank for as long as that rank's file shows.
void ClaimWriter::alone(const Participant& one, std::optional<int32_t> absent, bool is_send) {
  if (!one->has(Endpoint::kAwaited)) return;
  const auto add_unexplained = [&] {
    claims_.append(RankWindow::holding(one.rank, one->call)) = Wait::unexplained(*one.endpoint);
  };
  if (!absent || !one->has(Endpoint::kUnfinished) ||
      !ranks_.contains(static_cast<uint32_t>(*absent))) {
    return add_unexplained();
  }
  const RankOutline& cause = ranks_[static_cast<uint32_t>(*absent)];
  const HostClock& clock = clocks_.of(cause.rank);
  uint64_t until_ns = one->end_ns();
  if (cause.known_until_ns != kUnbounded) {
    until_ns = std::min(until_ns, clock.convert(cause.known_until_ns, *one.clock));
  }
  if (until_ns < one->end_ns()) add_unexplained();
  if (until_ns <= one->begin_ns()) return;
  add(one, until_ns, one.clock->convert(until_ns, clock), cause.rank, cause.main_thread,
      lateness_of(*one.endpoint, is_send), kNeeded);
}

// A call could not have ended before a partner that it needed, so the last of those is blamed
// first. One that merely came before it ended gets what is left.
void judge_claims(const BlockStore& store, ParcelSpan claims, const Clocks& clocks,
                  Outbox<Wait>& waits) {
  constexpr size_t kCalls = size_t{1} << RankWindow::kIndexBits;
  const auto length = [](const Wait& w) {
    return std::tie(w.length_ns, w.cause, w.kind, w.cause_thread, w.shift_ns);
  };
  // Kept between windows, since fresh memory is slow. For each call and each of the first three
  // ties, `places` has an index into `longest`, counted from 1.
  thread_local std::vector<Wait> kept_longest;
  thread_local std::vector<std::array<uint32_t, 3>> kept_places;
  auto& longest = kept_longest;
  auto& places = kept_places;
  longest.clear();
  places.clear();
  for (ParcelReader<Wait> claim(store, claims); claim; claim.next()) {
    const size_t call = claim->call % kCalls;
    if (call >= places.size()) places.resize(std::min(2 * call + 1, kCalls));
    uint32_t& place = places[call][static_cast<size_t>(claim->tie)];
    if (place == 0) {
      longest.push_back(*claim);
      place = static_cast<uint32_t>(longest.size());
    } else if (length(longest[place - 1]) < length(*claim)) {
      longest[place - 1] = *claim;
    }
  }
  const uint64_t address = claims.front().address;
  const bool has_hosts = clocks.hosts.size() > 1;
  const HostClock& clock = clocks.of(RankWindow::rank_of(address));
  for (const auto& [needed, possible, unexplained] : places) {
    uint64_t explained_ns = 0;
    for (const uint32_t place : {needed, unexplained != 0 ? unexplained : possible}) {
      if (place == 0) continue;
      const Interval span = longest[place - 1].span().clip({explained_ns, kUnbounded});
      if (span.length() == 0) continue;
      explained_ns = span.end_ns;
      Wait& wait = waits.append(address) = longest[place - 1];
      wait.begin_ns = span.begin_ns;
      wait.length_ns = span.length();
      if (has_hosts && wait.has_cause() &&
          wait.length_ns <= clock.error_against(clocks.of(wait.cause)))
        wait.tie = kWithinError;
    }
  }
}

}  // namespace hpcprof::report
