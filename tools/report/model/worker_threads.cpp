#include "tools/report/model/worker_threads.h"

#include "tools/report/model/sample_labels.h"
namespace hpcprof::report {

WorkerFinder::WorkerFinder(const Process& process, const Definitions& definitions,
                           const Symbols& symbols)
    : process_(process), definitions_(definitions), symbols_(symbols), signs_(definitions) {
  if (!process.gpu_tracer) return;
  for (uint32_t slot = 0; slot < definitions.sites.slots(); ++slot) {
    const std::string& name = definitions.sites.at(slot).name;
    launches_.push_back(name.find("Launch") != name.npos || name.find("Memcpy") != name.npos ||
                        name.find("Memset") != name.npos);
  }
}

EventSink::Needs WorkerFinder::needs() const {
  if (!process_.gpu_tracer) return {};
  return {.roles = {Role::kGpuApi, Role::kRegion}, .samples = true, .off_cpu_samples = true};
}

void WorkerFinder::add(const Slice& slice) {
  if (slice.role == Role::kGpuApi) {
    Thread& thread = threads_.obtain(slice.thread);
    thread.launches |= launches_[slice.site];
    thread.last_call_end_ns = std::max(thread.last_call_end_ns, slice.span.end_ns);
  } else if (slice.role == Role::kRegion) {
    const std::string& name = definitions_.sites.at(slice.site).name;
    Thread& thread = threads_.obtain(slice.thread);
    thread.is_in_team |= name == format::kWorkName;
    thread.opens_regions |= name == kParallelRegionName;
  }
}

void WorkerFinder::add(const Sample& sample) {
  Thread& thread = threads_.obtain(sample.thread);
  const uint8_t signs = signs_of(sample.frame);
  thread.signs |= signs;
  if (!sample.time_ns) return;
  const bool joins = (signs & kJoins) != 0 && sample.state == format::RunState::kBlocked;
  if (std::exchange(thread.was_last_seen_joining, joins) && !joins) {
    // On a busy machine the looks are far apart, and the join may have lasted until this one.
    Interval& join = thread.joins.back();
    join.end_ns =
        std::clamp(*sample.time_ns, join.end_ns, saturating_add(join.end_ns, join.length() / 4));
  }
  if (!joins) return;
  const Interval span = sample.span();
  if (thread.joins.empty() ||
      span.begin_ns > saturating_add(thread.joins.back().end_ns, process_.facts.period_ns)) {
    thread.joins.push_back(span);
  }
  thread.joins.back().end_ns = std::max(thread.joins.back().end_ns, span.end_ns);
}

uint8_t WorkerFinder::signs_of(uint32_t frame) {
  return signs_.of(frame, [&](const format::Frame& next, uint8_t& signs) {
    for (const FunctionId id : symbols_.place(definitions_, next.module, next.address).functions) {
      const Function& function = symbols_.function(id);
      const auto has = [&](std::string_view part) {
        return function.name.find(part) != std::string::npos;
      };
      if (has("torch::autograd::")) {
        if (has("Engine::thread_init")) signs |= kRunsEngine;
        if (has("Engine::execute")) signs |= kCallsEngine;
      } else if (has("join") && (is_runtime_function(id, symbols_) ||
                                 function.location.find("threading.py") != std::string::npos)) {
        signs |= kJoins;
      }
    }
  });
}

bool WorkerFinder::is_engine(uint32_t id) const {
  const auto thread = process_.threads.find(id);
  return (threads_[id].signs & kRunsEngine) != 0 ||
         (thread != process_.threads.end() &&
          (thread->second.serves != format::kNoThread ||
           thread->second.name.find("pt_autograd") != std::string::npos));
}

// The engine's threads serve whoever calls it, so several callers cannot be told apart.
uint32_t WorkerFinder::caller_of_engine() const {
  uint32_t caller = format::kNoThread;
  for (uint32_t slot = 1; slot < threads_.slots(); ++slot) {
    if ((threads_.at(slot).signs & kCallsEngine) == 0 || is_engine(threads_.id_at(slot))) continue;
    if (std::exchange(caller, threads_.id_at(slot)) != format::kNoThread) return format::kNoThread;
  }
  return caller;
}

WorkerThreads WorkerFinder::workers() const {
  using enum WorkerThread::Kind;
  WorkerThreads workers;
  const uint32_t caller = caller_of_engine();
  // A join's samples give its begin and end only so closely. It counts if it surely began while the
  // thread was at work, for a later one may be of another thread.
  const uint64_t slack_ns = saturating_mul(process_.facts.period_ns, 4);
  for (const auto& [id, known] : process_.threads) {
    const Thread& thread = threads_[id];
    if (id == format::kMainThread || !thread.launches) continue;
    WorkerThread& worker =
        workers[id] = {thread.is_in_team && !thread.opens_regions ? kTeam : kChild,
                       known.creator,
                       {known.created_ns, thread.last_call_end_ns}};
    if (is_engine(id)) {
      worker.kind = kEngine;
      worker.owner = known.serves != format::kNoThread ? known.serves : caller;
    }
    if (worker.owner == id) worker.owner = format::kNoThread;
    if (worker.kind != kChild) continue;
    const std::vector<Interval>& joins = threads_[worker.owner].joins;
    const auto after = std::ranges::upper_bound(joins, saturating_sub(worker.life.end_ns, slack_ns),
                                                {}, &Interval::begin_ns);
    if (after == joins.begin() || saturating_add(after[-1].end_ns, slack_ns) < worker.life.end_ns)
      continue;
    worker.is_joined = true;
    worker.joining_ns =
        std::max(after[-1].begin_ns, std::min(worker.life.begin_ns, worker.life.end_ns));
  }
  return workers;
}

}  // namespace hpcprof::report
