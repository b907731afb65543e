#include "tools/report/domains/mpi/last_stacks.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "tools/report/model/domain_sink.h"

namespace hpcprof::report {
namespace {

constexpr size_t kMaxLookBack = 256;  // Distinct stacks of one thread.

bool has_any_part(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != text.npos; });
}

bool is_in_any(const Function& function, std::initializer_list<std::string_view> modules) {
  return !function.is_python &&
         std::ranges::any_of(modules, [&](auto name) { return function.module.starts_with(name); });
}

bool is_in_libc(const Function& function) {
  return function.name == "_start" || is_in_any(function, {"libc.so", "libc-", "libpthread"});
}

bool is_in_openmp(const Function& function) {
  return function.name == "[OpenMP idle]" ||
         is_in_any(function, {"libgomp", "libomp", "libiomp", "libnvomp"});
}

// Libraries that a program waits in, or that start threads of their own.
bool is_in_runtime(const Function& function) {
  if (function.is_python) {
    return has_any_part(function.location, {"/lib/python3", "/lib64/python3", "<frozen "}) &&
           !has_any_part(function.location, {"-packages/"});
  }
  return is_in_libc(function) || is_in_openmp(function) ||
         has_any_part(function.location, {"/usr/include/", "/include/c++/"}) ||
         is_in_any(function,
                   {"[vdso]",      "ld-linux",   "libm.so",   "libstdc++", "libc++",   "libgcc_s",
                    "libgfortran", "libpython",  "python3",   "libmpi",    "libopen-", "mca_",
                    "libpmi",      "libevent",   "libucp",    "libucs",    "libuct",   "libfabric",
                    "libpsm",      "libibverbs", "librdmacm", "libcuda",   "libcupti", "libnccl",
                    "libopenblas", "libmkl"});
}

// Whether one of the runtime's functions at the end of the stack has one of `parts` in its name.
bool ends_in(const ThreadStack& stack, const Symbols& symbols,
             std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(std::span(stack.path).subspan(stack.own_depth),
                             [&](const auto& entry) {
                               return has_any_part(symbols.function(entry.function).name, parts);
                             });
}

// The program's own calls, without the line that runs in the last.
CallPath own_calls(const ThreadStack& stack) {
  CallPath calls = stack.path;
  calls.resize(stack.own_depth > 0 ? stack.own_depth : std::min<size_t>(calls.size(), 1));
  if (!calls.empty()) calls.back().line.clear();
  return calls;
}

// Notes when each thread was last at each of its stacks, and at the end looks back through those.
class LastStacksSink final : public DomainSink<LastStacks> {
 public:
  using DomainSink::DomainSink;

  Needs needs() const override {
    if (!applies()) return {};
    return {.roles = {Role::kCommunication}, .samples = true, .off_cpu_samples = true};
  }

  void add(const Slice& call) override {
    if (!call.is_finished) return;
    History& history = threads_.obtain(call.thread);
    if (history.last_site) {
      uint64_t& longest_ns = history.longest_gap_ns[*history.last_site];
      longest_ns = std::max(longest_ns, saturating_sub(call.span.begin_ns, history.last_call_ns));
    }
    history.add_call(call.site, call.span.end_ns);
  }

  void add(const Total& calls) override {
    History& history = threads_.obtain(calls.thread);
    history.add_call(calls.site, calls.span.end_ns);
    if (calls.is_polling) history.mostly_polls = calls.total_ns >= calls.span.length() / 4;
  }

  void add(const Gap& gap) override { has_lost_events_ |= gap.kind == Gap::Kind::kLostEvents; }

  void add(const Sample& sample) override {
    if (sample.state > format::RunState::kBlocked) return;
    History& history = threads_.obtain(sample.thread);
    history.has_totals |= !sample.time_ns;
    if (!sample.time_ns) return;
    Visit& visit = history.visits[sample.frame];
    if (*sample.time_ns >= visit.last_ns) {
      visit.last_ns = *sample.time_ns;
      visit.state = state_of(sample.state, sample.blocker);
    }
    visit.frame = sample.frame;
    add_to(visit.total_ns, sample.wall_ns);
    if (sample.state != format::RunState::kBlocked) return;
    const auto last = process_.last_stacks.find(sample.thread);
    if (last != process_.last_stacks.end() && *sample.time_ns <= last->second.since_ns)
      visit.longest_ns = std::max(visit.longest_ns, sample.wall_ns);
  }

  void finish() override {
    if (!applies()) return;
    end_ns_ = process_.status->time_ns;
    std::set<uint32_t> ids{format::kMainThread};
    for (uint32_t slot = 1; slot < threads_.slots(); ++slot) ids.insert(threads_.id_at(slot));
    for (const auto& [thread, last] : process_.last_stacks) ids.insert(thread);
    for (const format::OpenCall& call : profile_.open_calls) {
      ids.insert(call.thread);
      // A CUDA call may lie inside an MPI call, which then is the place.
      const auto [known, is_new] = open_calls_.try_emplace(call.thread, &call);
      if (!is_new && profile_.is_mpi(call)) known->second = &call;
    }
    for (uint32_t slot = 1; slot < definitions_.sites.slots(); ++slot) {
      const format::Site& site = definitions_.sites.at(slot);
      if (definitions_.roles[slot] == Role::kCommunication && site.module != format::kPythonModule)
        native_sites_.emplace(std::pair(site.module, site.address), &site);
    }
    for (const auto& [id, thread] : process_.threads) {
      uint64_t& last_ns = last_creations_ns_[thread.creator];
      last_ns = std::max(last_ns, thread.created_ns);
    }
    ids.erase(format::kNoThread);
    for (const uint32_t thread : ids) {
      const auto time = process_.thread_times.find(thread);
      if (time == process_.thread_times.end() || !time->second.has_ended)
        result_.threads.push_back(last_stack_of(thread));
    }
    mark_idle_threads();
  }

 private:
  struct Visit {
    uint32_t frame = 0;
    ThreadState state = ThreadState::kRunning;
    uint64_t last_ns = 0, total_ns = 0;
    uint64_t longest_ns = 0;  // Of the waits there that have ended.
  };
  using Visits = std::vector<Visit>;  // The latest first.

  struct History {
    std::unordered_map<uint32_t, Visit> visits;             // By frame.
    std::unordered_map<uint32_t, uint64_t> longest_gap_ns;  // From a site's call to the next call.
    std::optional<uint32_t> last_site;
    uint64_t last_call_ns = 0;
    bool has_totals = false;  // Some samples have no time.
    bool mostly_polls = false;

    void add_call(uint32_t site, uint64_t end_ns) {
      if (end_ns < last_call_ns) return;
      last_site = end_ns > last_call_ns || last_site == site ? std::optional(site) : std::nullopt;
      last_call_ns = end_ns;
    }
  };

  bool applies() const { return process_.is_cut() && process_.status && !process_.imported; }

  ThreadState state_of(format::RunState state, uint32_t blocker) const {
    if (state == format::RunState::kStopped) return ThreadState::kStopped;
    if (state != format::RunState::kBlocked) return ThreadState::kRunning;
    switch (definitions_.blockers[blocker].kind) {
      case format::BlockKind::kSleep:
        return ThreadState::kSleep;
      case format::BlockKind::kIo:
        return ThreadState::kIo;
      case format::BlockKind::kLock:
        return ThreadState::kLock;
      default:
        return ThreadState::kBlocked;
    }
  }

  // The time in which a thread that runs must have had a sample.
  Interval recent() const {
    const uint64_t ns = std::max(saturating_mul(process_.facts.period_ns, 20), 250 * kMillisecond);
    return {saturating_sub(process_.life.end_ns, ns), process_.life.end_ns};
  }

  bool is_recording() const {
    return process_.recorded_ns(process_.life.clip(recent())) ==
           process_.life.clip(recent()).length();
  }

  bool has_all_samples(const History& history) const {
    return !history.has_totals && !has_lost_events_ && process_.unavailable("cpu").empty() &&
           !process_.lost(LossKind::kSamplesDropped) &&
           !process_.lost(LossKind::kThreadsWithoutTicks);
  }

  ThreadStack last_stack_of(uint32_t thread) const {
    const History& history = threads_[thread];
    Visits visits;
    for (const auto& [frame, visit] : history.visits) visits.push_back(visit);
    std::ranges::sort(visits, std::greater(),
                      [](const Visit& visit) { return std::pair(visit.last_ns, visit.frame); });
    visits.resize(std::min(visits.size(), kMaxLookBack));

    ThreadStack stack = sampled_place(thread, history, visits);
    const auto& signal = process_.fatal_signal;
    if (signal && signal->is_crash && signal->thread == thread) {
      stack = stack_at(signal->frame, ThreadState::kCrashed);
    } else if (const auto call = open_calls_.find(thread); call != open_calls_.end()) {
      place_in_call(*call->second, history, visits, stack);
    }
    stack.thread = thread;
    stack.last_call_ns = history.last_call_ns;
    stack.last_site = history.last_site;
    if (history.last_site && history.longest_gap_ns.contains(*history.last_site))
      stack.usual_ns = std::max(stack.usual_ns, history.longest_gap_ns.at(*history.last_site));
    return stack;
  }

  // Where its stacks alone put a thread.
  ThreadStack sampled_place(uint32_t thread, const History& history, const Visits& visits) const {
    const auto found = process_.last_stacks.find(thread);
    const bool has_moved = !visits.empty() && visits.front().last_ns > end_ns_;
    ThreadStack stack;
    if (!is_recording()) return stack;
    if (found != process_.last_stacks.end() && !has_moved) {
      const format::LastStack& last = found->second;
      stack = stack_at(last.frame, state_of(last.state, last.blocker), last.blocker);
      if (!format::is_on_cpu(last.state) && last.state != format::RunState::kRunnable) {
        stack.since_ns = last.since_ns;
        // A thread that starts and joins one after another runs too little to be seen moving.
        if (const auto made = last_creations_ns_.find(thread); made != last_creations_ns_.end())
          stack.since_ns = std::max(last.since_ns, made->second);
        if (history.visits.contains(last.frame))
          stack.usual_ns = history.visits.at(last.frame).longest_ns;
        if (stack.state != ThreadState::kSleep) return stack;
      } else if (is_stale(stack, last.frame, history)) {
        return {};
      }
    } else if (!visits.empty() && visits.front().last_ns >= recent().begin_ns) {
      stack = stack_at(visits.front().frame, visits.front().state);
    } else {
      stack.is_off_cpu = has_all_samples(history) && history.last_call_ns <= recent().begin_ns &&
                         process_.life.begin_ns <= recent().begin_ns && recent().begin_ns > 0;
      return stack;
    }
    if (!stack.is_in_mpi() && has_all_samples(history)) look_back(history, visits, stack);
    const auto time = process_.thread_times.find(thread);
    if (stack.state == ThreadState::kRunning && stack.since_ns &&
        time != process_.thread_times.end())
      stack.since_ns = std::max(*stack.since_ns, saturating_sub(end_ns_, time->second.wall_ns));
    return stack;
  }

  // A thread that has hardly run since its last tick may have made calls long after it.
  bool is_stale(const ThreadStack& stack, uint32_t frame, const History& history) const {
    if (stack.call.starts_with("MPI_Init") && history.last_site &&
        definitions_.sites.at(*history.last_site).name != stack.call) {
      return true;
    }
    const auto visit = history.visits.find(frame);
    return visit != history.visits.end() && has_all_samples(history) &&
           saturating_sub(history.last_call_ns, visit->second.last_ns) >
               std::max(saturating_mul(process_.facts.period_ns, 10), 50 * kMillisecond);
  }

  // Finds since when a thread has been in its function, and whether it has only waited there.
  void look_back(const History& history, const Visits& visits, ThreadStack& stack) const {
    const uint64_t floor_ns =
        std::max({history.last_call_ns, process_.life.begin_ns,
                  process_.windows.empty() ? 0 : process_.windows.back().begin_ns});
    const CallPath calls = own_calls(stack);
    std::optional<ThreadStack> wait;
    uint64_t entered_ns = floor_ns, worked_until_ns = 0, work_ns = 0;
    if (visits.size() == kMaxLookBack) entered_ns = std::max(entered_ns, visits.back().last_ns);
    for (const Visit& visit : visits) {
      if (visit.last_ns <= entered_ns) break;
      ThreadStack earlier = stack_at(visit.frame, visit.state);
      if (earlier.is_in_mpi() || own_calls(earlier) != calls) {
        entered_ns = visit.last_ns;
        break;
      }
      if (earlier.state == ThreadState::kSleep || earlier.state == ThreadState::kSpinning) {
        if (!wait) wait = std::move(earlier);
      } else if (add_to(work_ns, visit.total_ns);
                 worked_until_ns == 0 &&
                 work_ns > std::max(saturating_sub(end_ns_, visit.last_ns), kSecond) / 20) {
        worked_until_ns = visit.last_ns;
      }
    }
    const uint64_t waiting_ns = std::max(entered_ns, worked_until_ns);
    if (stack.state == ThreadState::kRunning && wait &&
        saturating_sub(end_ns_, waiting_ns) >= kSecond) {
      stack = std::move(*wait);
    }
    if (stack.state == ThreadState::kRunning) {
      stack.since_ns = entered_ns;
    } else if (waiting_ns < stack.since_ns.value_or(kUnbounded)) {
      stack.since_ns = waiting_ns;
    }
  }

  // Only a stack from during the call has its callers: the same line may have had others before.
  void place_in_call(const format::OpenCall& call, const History& history, const Visits& visits,
                     ThreadStack& stack) const {
    const format::Site& site = definitions_.sites[call.site];
    if (!profile_.is_mpi(call)) return place_in_cuda_call(call, site.name, stack);
    const bool is_young = saturating_sub(end_ns_, call.begin_ns) < kSecond;
    if (call.polling && !still_polls(site, history, stack)) return;
    std::vector<uint32_t> frames;
    if (const auto& signal = process_.fatal_signal; signal && signal->thread == call.thread)
      frames.push_back(signal->frame);
    for (const Visit& visit : visits) {
      if (visit.last_ns > call.begin_ns) frames.push_back(visit.frame);
    }
    const auto last = process_.last_stacks.find(call.thread);
    if (last != process_.last_stacks.end() && !is_young &&
        (last->second.state == format::RunState::kBlocked || history.has_totals ||
         !history.visits.contains(last->second.frame))) {
      frames.push_back(last->second.frame);
    }

    CallPath path;
    for (uint32_t frame : frames) {
      while (frame > format::kCutRoot && (definitions_.frames[frame].module != site.module ||
                                          definitions_.frames[frame].address != site.address)) {
        frame = definitions_.caller_of(frame);
      }
      if (frame > format::kCutRoot) path = call_path(definitions_, symbols_, frame);
      if (!path.empty() && path.front().function != kUnknownCallers) break;
    }
    if (path.empty() && is_young && !stack.path.empty() &&
        (!stack.is_in_mpi() || stack.call == site.name))
      return;
    if (path.empty()) path = path_of_site(site, call.polling ? stack.path : CallPath());
    stack = with_path(std::move(path), call.polling ? ThreadState::kPolling : ThreadState::kMpi);
    stack.call = site.name;
    stack.since_ns = call.begin_ns;
  }

  // The calling line, under the callers that its function has in `between_polls`, if it is there.
  CallPath path_of_site(const format::Site& site, CallPath between_polls) const {
    const SourceLocation& place = symbols_.place_of_site(definitions_, site.id);
    CallPath path = std::move(between_polls);
    const auto own = std::ranges::find(path, place.functions.front(), &PathEntry::function);
    if (own == path.end()) {
      path = {{kUnknownCallers, ""}};
    } else {
      path.erase(own, path.end());
    }
    for (size_t i = 0; i < place.functions.size(); ++i)
      path.push_back({place.functions[i], place.line_in(i)});
    return path;
  }

  // A thread that has made only empty polls may have stopped making them, or may work in between.
  bool still_polls(const format::Site& site, const History& history,
                   const ThreadStack& stack) const {
    if (stack.path.empty() || stack.is_in_mpi()) return true;
    if (saturating_sub(end_ns_, history.last_call_ns) >= kSecond) return false;
    const PathEntry* const entry = stack.own_entry();
    return history.mostly_polls || stack.state == ThreadState::kSleep ||
           stack.state == ThreadState::kSpinning ||
           (entry != nullptr &&
            entry->function == symbols_.place_of_site(definitions_, site.id).functions.back());
  }

  // CUDA's calls have no site, and its runtime is often linked into the program.
  void place_in_cuda_call(const format::OpenCall& call, const std::string& name,
                          ThreadStack& stack) const {
    CallPath path = std::move(stack.path);
    const auto inside = std::ranges::find_if(path, [&](const PathEntry& entry) {
      const Function& function = symbols_.function(entry.function);
      return function.name.starts_with(name) || is_in_any(function, {"libcuda", "libcupti"});
    });
    if (inside != path.end()) {
      path.erase(inside, path.end());
    } else if (saturating_sub(end_ns_, call.begin_ns) < kSecond || path.empty()) {
      path = {{kUnknownCallers, ""}};
    }
    stack = with_path(std::move(path), ThreadState::kCuda);
    stack.call = name;
    stack.since_ns = call.begin_ns;
  }

  // It begins at the program's first function.
  ThreadStack with_path(CallPath path, ThreadState state) const {
    ThreadStack stack;
    stack.state = state;
    const auto first = std::ranges::find_if_not(path, [&](const PathEntry& entry) {
      return is_in_libc(symbols_.function(entry.function));
    });
    if (first != path.end()) path.erase(path.begin(), first);
    if (path.size() != 1 || path.front().function != kUnknownCallers || state == ThreadState::kCuda)
      stack.path = std::move(path);
    for (stack.own_depth = stack.path.size(); stack.own_depth > 0; --stack.own_depth) {
      const FunctionId function = stack.path[stack.own_depth - 1].function;
      if (function > kAnonymousCode && !is_in_runtime(symbols_.function(function))) break;
    }
    return stack;
  }

  // The stack of a frame, up to MPI if it is in there.
  ThreadStack stack_at(uint32_t frame, ThreadState state,
                       uint32_t blocker = format::kNoBlocker) const {
    if (state == ThreadState::kCrashed)
      return with_path(call_path(definitions_, symbols_, frame), state);
    std::string call;
    // If a function ends by jumping to MPI, the site is its own call. So a site alone proves
    // nothing.
    bool is_wrapper = false;
    for (uint32_t id = frame, depth = 0; id > format::kCutRoot && depth < kMaxStackDepth;
         id = definitions_.caller_of(id), ++depth) {
      const format::Frame& known = definitions_.frames[id];
      if (!std::exchange(is_wrapper, definitions_.modules[known.module].own)) continue;
      const auto site = native_sites_.find({known.module, known.address});
      if (site == native_sites_.end()) continue;
      frame = id;
      call = site->second->name;
    }
    CallPath path = call_path(definitions_, symbols_, frame);
    const auto inside = std::ranges::find_if(
        path, [&](const PathEntry& entry) { return symbols_.function(entry.function).is_mpi(); });
    if (inside != path.end()) {
      call = symbols_.function(inside->function).name;
      if (call.starts_with('P')) call.erase(0, 1);
      path.erase(inside, path.end());
    }
    ThreadStack stack = with_path(std::move(path), call.empty() ? state : ThreadState::kMpi);
    stack.call = std::move(call);
    if (stack.is_blocked()) {
      stack.system_call = definitions_.blockers[blocker].call;
      stack.file = definitions_.blockers[blocker].file;
    }
    classify_wait(stack);
    return stack;
  }

  // A futex may be any kind of wait. The names of the runtime's functions tell which.
  void classify_wait(ThreadStack& stack) const {
    if (stack.state == ThreadState::kRunning &&
        ends_in(stack, symbols_, {"spin_lock", "sched_yield", "__kmp_acquire"})) {
      stack.state = ThreadState::kSpinning;
    }
    if (stack.state != ThreadState::kLock) return;
    if (ends_in(stack, symbols_,
                {"timedwait", "clockwait", "timedlock", "clocklock", "timedjoin"})) {
      stack.state = ThreadState::kSleep;
    } else if (ends_in(stack, symbols_, {"mutex_lock", "rwlock", "critical", "omp_set_"})) {
      stack.lock = ThreadStack::Lock::kMutex;
    } else if (ends_in(stack, symbols_, {"join"}) || is_idle_in_openmp(stack)) {
      stack.lock = ThreadStack::Lock::kJoin;
    }
  }

  bool is_idle_in_openmp(const ThreadStack& stack) const {
    return std::ranges::any_of(
        std::span(stack.path).subspan(stack.own_depth),
        [&](const PathEntry& entry) { return is_in_openmp(symbols_.function(entry.function)); });
  }

  // A thread of the program's own is not idle while the main thread may be waiting for it.
  void mark_idle_threads() {
    const bool is_awaited = std::ranges::any_of(result_.threads, [](const ThreadStack& stack) {
      return stack.thread == format::kMainThread && stack.state == ThreadState::kLock &&
             stack.lock != ThreadStack::Lock::kMutex;
    });
    for (ThreadStack& stack : result_.threads) {
      if (stack.thread == format::kMainThread || stack.state > ThreadState::kStopped ||
          (stack.own_depth > 0 && (is_awaited || stack.lock == ThreadStack::Lock::kMutex))) {
        continue;
      }
      const auto time = process_.thread_times.find(stack.thread);
      const bool hardly_ran = time == process_.thread_times.end() ||
                              saturating_add(time->second.user_ns, time->second.kernel_ns) <=
                                  time->second.wall_ns / 100;
      stack.is_idle = stack.own_depth > 0
                          ? hardly_ran && stack.is_blocked()
                          : hardly_ran || stack.is_blocked() || is_idle_in_openmp(stack);
    }
  }

  IdTable<History> threads_;
  std::map<uint32_t, uint64_t> last_creations_ns_;          // Of another thread, by its creator.
  std::map<uint32_t, const format::OpenCall*> open_calls_;  // By thread.
  std::map<std::pair<uint32_t, uint64_t>, const format::Site*> native_sites_;  // Of MPI calls.
  uint64_t end_ns_ = 0;
  bool has_lost_events_ = false;
};

}  // namespace

std::string state_text(ThreadState state) {
  static constexpr const char* kTexts[] = {
      "unknown",  "running", "asleep", "blocked on I/O", "blocked on a lock", "blocked",
      "spinning", "stopped", "in MPI", "polling",        "in CUDA",           "crashed"};
  return kTexts[static_cast<size_t>(state)];
}

const PathEntry* ThreadStack::own_entry() const {
  for (size_t i = own_depth; i-- > 0;) {
    if (!path[i].line.empty()) return &path[i];
  }
  if (own_depth > 0) return &path[own_depth - 1];
  return path.empty() || path.back().function <= kAnonymousCode ? nullptr : &path.back();
}

PlaceKey place_key(const ThreadStack& stack) {
  const bool moves = stack.state == ThreadState::kRunning || stack.state == ThreadState::kSpinning;
  return {stack.state, stack.call, moves ? own_calls(stack) : stack.path};
}

extern const SinkKind kLastStacksSink = sink_kind<LastStacksSink>();

}  // namespace hpcprof::report
