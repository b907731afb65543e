#include "tools/report/matching/matching.h"

#include "tools/report/matching/clock_fit.h"
#include "tools/report/matching/wait_states.h"
#include "tools/report/model/event_stream.h"

namespace hpcprof::report {
namespace {

uint64_t records_in(ParcelSpan parcels) {
  uint64_t records = 0;
  for (const Parcel& parcel : parcels) records += parcel.extent.records;
  return records;
}

void move_parcels(Parcels& from, Parcels& to) {
  to.insert(to.end(), from.begin(), from.end());
  from = Parcels();
}

}  // namespace

std::unique_ptr<EventSink> Matching::make_sink(const Process& process,
                                               const Definitions& definitions) {
  if (!is_matched(process)) return nullptr;
  return make_trace_sink(
      process, definitions, symbols, store, numbers_operations_, follows_gpus,
      [this](RankTrace trace) {
        const std::lock_guard lock(mutex_);
        for (const auto& [origin, path, ns] : std::exchange(trace.new_paths, {})) {
          RankTrace::Origin& known = trace.origins[origin];
          known.callers = &callers.add(trace.sites[known.site].name, path, ns, symbols);
        }
        trace.outline.owner = peers.rank();
        traces[trace.outline.rank] = std::move(trace);
      });
}

void Matching::read(const Process& process, Progress& progress) {
  if (!is_matched(process) || (!follows_gpus && !has_traced_mpi(process))) return;
  const Definitions definitions = read_definitions(process);
  const std::unique_ptr<EventSink> sink = make_sink(process, definitions);
  EventStream(process, definitions, {}, std::array{sink.get()}).run(progress);
}

void Matching::read(const Run& run, Progress& progress) {
  uint64_t bytes = 0;
  for (const Process& process : run.processes)
    bytes += is_matched(process) ? process.file_bytes : 0;
  progress.begin("matching ranks", bytes);
  share_out(run.processes.size(), [&](const NextIndex& next) {
    while (const auto index = next()) read(run.processes[*index], progress);
  });
  progress.end();
}

// If two peers have read a rank, the first keeps it.
void Matching::gather_ranks() {
  std::map<int32_t, RankOutline> all;
  for (auto& [rank, trace] : traces) all.emplace(rank, std::move(trace.outline));
  peers.all_reduce(all, [](auto& into, auto&& more) { into.merge(more); });
  if (!all.empty() && all.begin()->first < kFirstStandIn) {
    all.erase(all.lower_bound(kFirstStandIn), all.end());
    traces.erase(traces.lower_bound(kFirstStandIn), traces.end());
  }
  for (auto& [rank, outline] : all) {
    clocks.add(rank, outline.clock);
    if (outline.owner != peers.rank()) traces.erase(rank);
    ranks.obtain(static_cast<uint32_t>(rank)) = std::move(outline);
  }
}

void Matching::fit_clocks() {
  gather_ranks();
  for (auto& [rank, trace] : traces) {
    move_parcels(trace.endpoints, endpoints_);
    move_parcels(trace.nccl.endpoints, endpoints_);
  }
  endpoints_ = peers.deliver(std::move(endpoints_), store, [&](uint64_t address) {
    const Shard shard{address};
    if (shard.is_group()) return static_cast<int>(address % peers.size());
    return ranks[static_cast<uint32_t>(shard.to())].owner;
  });
  std::vector<std::pair<uint64_t, ParcelSpan>> by_size;
  for (const ParcelSpan shard : split_parcels(endpoints_, &Parcel::address)) {
    by_size.emplace_back(records_in(shard), shard);
  }
  std::ranges::stable_sort(by_size, std::greater(), [](const auto& sized) { return sized.first; });
  for (const auto& [records, shard] : by_size) shards.push_back(shard);
  // A drift can be fitted only once both clocks of a pair mean about the same time.
  if (clocks.hosts.size() > 1 && correct_clocks() > kWallClockErrorNs) correct_clocks();
}

double Matching::correct_clocks() {
  int64_t begin_ns = INT64_MAX, end_ns = INT64_MIN;
  for (uint32_t slot = 1; slot < ranks.slots(); ++slot) {
    const RankOutline& rank = ranks.at(slot);
    begin_ns = std::min(begin_ns, clocks.of(rank.rank).run_time(rank.clock.life.begin_ns));
    end_ns = std::max(end_ns, clocks.of(rank.rank).run_time(rank.clock.life.end_ns));
  }
  const size_t hosts = clocks.hosts.size();
  const ClockEvidence none(hosts, static_cast<double>(begin_ns),
                           static_cast<double>(end_ns) - static_cast<double>(begin_ns));
  // Among very many hosts, the messages of each to a few others are enough.
  const auto is_useful = [&](Shard shard) {
    if (shard.kind() != Shard::Kind::kLink) return shard.is_group();
    const auto [low, high] =
        std::minmax(clocks.of(shard.from()).index, clocks.of(shard.to()).index);
    return low != high &&
           (high - low <= 2 || hash_combine(low, high) % (hosts * hosts / 2) < kMaxClockLinks);
  };
  ClockEvidence evidence = none;
  peers.run_together(store, [&] {
    share_out(shards.size(), [&](const NextIndex& next) {
      ClockEvidence own = none;
      while (const auto index = next()) {
        if (is_useful({shards[*index].front().address}))
          match_shard(store, shards[*index], ranks, clocks, own);
      }
      const std::lock_guard lock(mutex_);
      evidence.merge(own);
    });
  });
  peers.all_reduce(evidence, [](auto& into, auto&& more) { into.merge(more); });
  return evidence.correct(clocks.hosts);
}

void Matching::find_waits() {
  waits = waits_of(false);
  bool has_gpu = false;
  for (uint32_t slot = 1; slot < ranks.slots(); ++slot) has_gpu |= ranks.at(slot).has_gpu;
  if (has_gpu) nccl_waits = waits_of(true);
}

// A rank's calls and its kernels are numbered apart, so their claims are judged apart.
Parcels Matching::waits_of(bool kernels) {
  std::atomic<bool> is_whole = true;
  Parcels claims = write_in_parallel<Wait>(shards.size(), [&](size_t i, Outbox<Wait>& outbox) {
    if ((Shard{shards[i].front().address}.kind() == Shard::Kind::kKernels) != kernels) return;
    ClaimWriter writer(ranks, clocks, outbox);
    NcclMeetings meetings(writer);
    MatchSink& sink = kernels ? static_cast<MatchSink&>(meetings) : writer;
    if (!match_shard(store, shards[i], ranks, clocks, sink)) is_whole = false;
  });
  is_over_limit |= !is_whole;
  peers.all_reduce(is_over_limit, [](bool& into, bool more) { into |= more; });
  for (const auto& [rank, trace] : traces)
    std::ranges::copy(kernels ? trace.nccl.claims : trace.claims, std::back_inserter(claims));
  claims = deliver_to_ranks(std::move(claims));

  const std::vector<ParcelSpan> windows = split_parcels(claims, &Parcel::address);
  Parcels judged = write_in_parallel<Wait>(windows.size(), [&](size_t i, Outbox<Wait>& outbox) {
    judge_claims(store, windows[i], clocks, outbox);
    outbox.flush();
  });
  sort_parcels(judged);
  return judged;
}

const RankOutline* Matching::first_untraced() const {
  for (uint32_t slot = 1; slot < ranks.slots(); ++slot) {
    if (!ranks.at(slot).untraced.empty()) return &ranks.at(slot);
  }
  return nullptr;
}

Parcels Matching::deliver_to_ranks(Parcels parcels) {
  return peers.deliver(std::move(parcels), store, [&](uint64_t address) {
    return ranks[static_cast<uint32_t>(RankWindow::rank_of(address))].owner;
  });
}

}  // namespace hpcprof::report
