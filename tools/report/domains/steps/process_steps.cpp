#include "tools/report/domains/steps/process_steps.h"

#include <fmt/format.h>

#include "common/base/text.h"
#include "tools/report/domains/steps/loop_search.h"
#include "tools/report/model/call_batch.h"
#include "tools/report/symbols/names.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace stepping {
namespace {

constexpr size_t kWindowEvents = 1 << 18, kMaxTicks = 1 << 20, kMaxSearchedThreads = 4;

// The GPU's records come late, so the last part of a window waits for the next.
constexpr size_t kLateEvents = kWindowEvents / 8;

constexpr Symbol kIgnored = UINT32_MAX, kUnnamed = kIgnored - 1;
constexpr Symbol kLaunch = kIgnored - 2;  // Its event's `path` is a correlation.

using ProcessKey = std::tuple<std::string, uint32_t, uint64_t, std::optional<int32_t>>;

ProcessKey key_of(const Process& process) {
  return {process.facts.host, process.facts.pid, process.facts.start_ns, process.rank()};
}

// "step" for "step 12" and for "step#12".
std::string without_number(const std::string& name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  if (digits == name.size() || digits == 0) return name;
  return name.substr(0, name.find_last_not_of(" #_-:=", digits - 1) + 1);
}

bool says_step(std::string name) {
  std::erase_if(name, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  name = lower(name);
  return name == "step" || name == "timestep" || name == "profilerstep";
}

// Those that the program opens in its own order. Waits and tasks come as they happen to.
bool is_opened_region(std::string_view name) {
  return name == "omp parallel" || name.starts_with("omp target") || name.starts_with("acc ");
}

class ProcessStepsSink final : public DomainSink<ProcessSteps>, public CallBatchSink {
 public:
  ProcessStepsSink(Profile& profile, const Symbols& symbols, const std::string& argument)
      : DomainSink(profile, symbols), stacks_(definitions_, symbols) {
    std::set<ProcessKey> searched;
    from_bytes(argument, searched, marker_);
    is_searched_ = searched.contains(key_of(process_));
    if (!is_searched_) return;
    sites_.resize(definitions_.sites.slots());
    if (!marker_.empty()) table_.push_back({0, Role::kOther, marker_, ""});
  }

  Needs needs() const override {
    using enum Role;
    if (!is_searched_) return {};
    return {.roles = {kCommunication, kRegion, kRange, kMark, kGpuApi, kKernel, kTransfer},
            .samples = true};
  }

  using DomainSink::add;

  void add(const Slice& slice) override {
    if (!slice.is_finished || slice.span.begin_ns >= known_until_ns_) return;
    const Site& site = site_at(slice.site);
    if (site.symbol == kIgnored) return;
    if (site.is_step) add_named(slice);
    if (slice.role == Role::kKernel || slice.role == Role::kTransfer) {
      const format::GpuWork* work = slice.detail.as<format::Kernel>();
      if (work == nullptr) work = slice.detail.as<format::Transfer>();
      if (work != nullptr && launched_.size() < 4 * kWindowEvents)
        launched_.emplace_back(work->correlation, site.symbol);
      return;
    }
    if (site.is_init) ready_ns_ = slice.span.end_ns;
    if (site.is_finalize) done_ns_ = slice.span.begin_ns;
    if (slice.thread != thread_id_) enter(slice.thread);
    // The last drain of a stretch may list calls from the gap's beginning.
    if (thread_ == nullptr || (!process_.unlisted.empty() && is_unlisted(slice.span))) return;
    const auto* const call = slice.detail.as<format::ApiCall>();
    thread_->events.push_back({listed(slice.span.begin_ns), listed(slice.span.end_ns), site.symbol,
                               call != nullptr ? call->correlation : slice.path});
    if (thread_->events.size() == kWindowEvents) pass_on(*thread_);
  }

  void add(const CallBatch& batch) override {
    const auto is_plain = [&](const CallBatch::Pattern& pattern) {
      const Site& site = sites_[pattern.site];
      return site.symbol != kUnnamed && !site.is_init && !site.is_finalize;
    };
    if (known_until_ns_ != kUnbounded || batch.thread != thread_id_ || !process_.unlisted.empty() ||
        !std::ranges::all_of(batch.patterns, is_plain)) {
      for (const CallBatch::Call& call : batch.calls) add(batch.slice_of(call));
      return;
    }
    for (auto calls = batch.calls; !calls.empty() && thread_ != nullptr;) {
      std::vector<Event>& events = thread_->events;
      const size_t before = events.size();
      const size_t count =
          std::min(calls.size(), before < kWindowEvents ? kWindowEvents - before : kUnbounded);
      if (before > kWindowEvents / 16) events.reserve(kWindowEvents);  // Fresh memory is slow.
      events.resize(before + count);
      Event* event = &events[before];
      for (const CallBatch::Call& call : calls.first(count)) {
        *event++ = {call.span.begin_ns, call.span.end_ns,
                    sites_[batch.patterns[call.pattern].site].symbol, 0};
      }
      calls = calls.subspan(count);
      if (events.size() == kWindowEvents) pass_on(*thread_);
    }
  }

  void add(const Total& total) override {
    // A call that ended just before a gap may have reached the recorder only in it.
    constexpr uint64_t kDelayNs = 100'000'000;
    if (total.is_polling || total.calls == 0 ||
        is_in_gap({total.span.begin_ns, saturating_add(total.span.end_ns, kDelayNs)}))
      return;
    const Site& site = site_at(total.site);
    if (site.symbol == kIgnored || (site.symbol == kLaunch && !site.gives_work)) return;
    const Stop stop{total.span.begin_ns, "--threshold or --max-size left calls off the timeline"};
    // A named step needs only its own events.
    if (site.is_step || (!marker_.empty() && (site.symbol == kLaunch || is_marker(site.symbol))))
      named_stop_ = std::min(named_stop_, stop);
    stop_ = std::min(stop_, stop);
  }

  void add(const Sample& sample) override {
    if (!sample.time_ns) return;
    // The main thread's samples may come before its first call.
    if (sample.thread == format::kMainThread) enter(sample.thread);
    const auto found = threads_.find(sample.thread);
    if (found != threads_.end() && found->second.ticks.size() < kMaxTicks)
      found->second.ticks.push_back({listed(*sample.time_ns), sample.frame});
  }

  // Steps after a loss could not be numbered.
  void add(const Gap& gap) override {
    if (gap.kind != Gap::Kind::kLostEvents || !is_searched_ || known_until_ns_ != kUnbounded)
      return;
    known_until_ns_ = 0;
    for (const auto& [id, thread] : threads_) {
      if (!thread.events.empty())
        known_until_ns_ = std::max(known_until_ns_, thread.events.back().end_ns);
    }
    known_until_ns_ = unlisted_again(known_until_ns_);
    const Stop stop{known_until_ns_, "events were lost"};
    stop_ = std::min(stop_, stop);
    named_stop_ = std::min(named_stop_, stop);
  }

  void finish() override {
    if (!is_searched_) return;
    if (process_.lost(LossKind::kCallsDropped)) stop_ = named_stop_ = {0, "events were lost"};
    result_ = named_steps();
    const bool is_named = !result_.spans->empty();
    const Stop stop = is_named || !marker_.empty() ? named_stop_ : stop_;
    if (!is_named) result_ = found_steps(stop.first);
    keep_recorded(stop.first);
    if (result_.spans->empty()) {
      if (stop.first != kUnbounded) result_.unavailable = stop.second;
      if (result_.unavailable.empty()) result_.unavailable = nothing_recurs();
    } else if (result_.spans->size() >= kMaxSteps) {
      result_.note = fmt::format("only the first {} are listed", count_text(kMaxSteps));
    } else if (stop.first != kUnbounded) {
      result_.note = fmt::format("none are listed past {}, where {}",
                                 time_text(narrow(process_.to_run_time(stop.first))), stop.second);
    } else if (!process_.unlisted.empty()) {
      result_.note = fmt::format(
          "from {} on, only those in the file's listed stretches are counted and numbered; raise "
          "--max-size for all",
          time_text(narrow(process_.to_run_time(process_.unlisted.front().begin_ns))));
    }
  }

 private:
  using Stop = std::pair<uint64_t, std::string_view>;  // From when the events are not whole; why.

  struct Site {
    Symbol symbol = kUnnamed;
    bool is_step = false;  // A range that is a step by its name.
    bool is_init = false, is_finalize = false;
    bool gives_work = false;  // Of a GPU's call.
  };

  struct Thread {
    LoopSearch search;
    std::vector<Event> events = {};
    std::vector<Tick> ticks = {};
    uint64_t first_ns = kUnbounded, last_ns = 0;  // Of the events that have been passed on.
    uint64_t done_ns = 0;                         // The end of the last that the search has taken.
    uint64_t first_kept_ns = 0;                   // An event that begins earlier has come too late.
    bool is_whole = true;                         // `events` has all of the thread's.
  };

  struct Named {
    std::string name;
    std::vector<Interval> spans;
  };

  // The search runs on a clock that stands still while nothing is listed.
  [[gnu::always_inline]] uint64_t listed(uint64_t time_ns) const {
    return process_.unlisted.empty() ? time_ns : time_ns - process_.unlisted_ns({0, time_ns});
  }

  // From that clock back to the process's. Where it stood still, this gives the later time.
  uint64_t unlisted_again(uint64_t listed_ns) const {
    const std::vector<Interval>& gaps = process_.unlisted;
    const auto next = std::ranges::partition_point(
        gaps, [&](Interval gap) { return listed(gap.begin_ns) <= listed_ns; });
    if (next == gaps.begin()) return listed_ns;
    return saturating_add(next[-1].end_ns, listed_ns - listed(next[-1].begin_ns));
  }

  bool is_in_gap(Interval span) const {
    return process_.unlisted_ns({span.begin_ns, saturating_add(span.end_ns, 1)}) > 0;
  }

  bool is_unlisted(Interval span) const {
    return is_in_gap(span) && listed(span.begin_ns) == listed(span.end_ns);
  }

  bool is_marker(Symbol symbol) const { return symbol < table_.size() && table_[symbol].base == 0; }

  [[gnu::always_inline]] const Site& site_at(uint32_t slot) {
    if (sites_[slot].symbol == kUnnamed) sites_[slot] = describe(slot);
    return sites_[slot];
  }

  // Sites on one line share a symbol, since compilers copy calls when they unroll a loop.
  [[gnu::noinline]] Site describe(uint32_t slot) {
    const format::Site& site = definitions_.sites.at(slot);
    const Role role = definitions_.roles[slot];
    if (role == Role::kGpuApi) {
      const auto has = [&](const char* word) { return site.name.find(word) != std::string::npos; };
      return {.symbol = kLaunch, .gives_work = has("Launch") || has("Memcpy") || has("Memset")};
    }
    if (role == Role::kRegion && !is_opened_region(site.name)) return {kIgnored};
    SymbolInfo info{0, role, site.name, ""};
    std::string key, function;
    if (role == Role::kRange || role == Role::kMark) {
      info.name = without_number(site.name);
    } else if (role == Role::kKernel) {
      key = site.name;
      info.name = brief_name(kernel_name(site.name));
    } else if (role != Role::kTransfer) {
      const SourceLocation& place = symbols_.place_of_site(definitions_, site.id);
      function = brief_name(symbols_.function(place.functions.back()).name);
      info.place = place.line.empty() ? function : std::string(file_name(place.line));
      key = place.line.empty() ? fmt::format("{} {}", site.module, site.address)
                               : place.line + joined(place.inlined_at, " ");
    }
    const bool is_chosen = !marker_.empty() && (marker_ == info.name || marker_ == info.place ||
                                                marker_ == function || marker_ == info.text());
    const auto [entry, is_new] = by_key_.try_emplace({role, info.name, key}, table_.size());
    const bool is_step =
        role == Role::kRange && (marker_.empty() ? says_step(info.name) : is_chosen);
    info.base = is_chosen ? 0 : entry->second;
    if (is_new) table_.push_back(std::move(info));
    return {entry->second, is_step, site.name == "MPI_Init" || site.name == "MPI_Init_thread",
            site.name == "MPI_Finalize"};
  }

  void add_named(const Slice& range) {
    Named& named = named_[{range.thread, sites_[range.site].symbol}];
    named.name = table_[sites_[range.site].symbol].name;
    if (named.spans.size() < kMaxSteps) named.spans.push_back(range.span);
  }

  void enter(uint32_t id) {
    thread_id_ = id;
    thread_ = nullptr;
    if (id == format::kNoThread) return;
    if (threads_.size() < kMaxSearchedThreads || id == format::kMainThread) {
      threads_.try_emplace(
          id, Thread{LoopSearch(marker_.empty() ? std::nullopt : std::optional<Symbol>(0))});
    }
    const auto found = threads_.find(id);
    if (found != threads_.end() && !found->second.search.is_full()) thread_ = &found->second;
  }

  // Puts the events in order, and names each launch by its work. Returns how many are ready.
  size_t prepare(Thread& thread, size_t late) {
    std::vector<Event>& events = thread.events;
    if (!std::ranges::is_sorted(events, {}, &Event::begin_ns))
      std::ranges::stable_sort(events, {}, &Event::begin_ns);
    const auto end = events.end() - static_cast<ptrdiff_t>(late);
    std::ranges::sort(launched_);
    uint32_t latest = 0;
    for (Event& event : std::span(events.begin(), launched_.empty() ? events.begin() : end)) {
      if (event.symbol != kLaunch) continue;
      const auto work = std::ranges::lower_bound(launched_, std::pair(event.path, Symbol{0}));
      if (work == launched_.end() || work->first != event.path) continue;
      latest = std::max(latest, event.path);
      event = {event.begin_ns, event.end_ns, work->second, 0};
    }
    // Another thread's window may still need the latest of them.
    if (late > 0 && launched_.size() > 2 * kWindowEvents)
      std::erase_if(launched_, [&](const auto& work) { return work.first <= latest; });
    const auto kept = std::remove_if(events.begin(), end, [&](const Event& event) {
      return event.symbol == kLaunch || event.begin_ns < thread.first_kept_ns;
    });
    events.erase(kept, end);
    if (!std::ranges::is_sorted(thread.ticks, {}, &Tick::time_ns))
      std::ranges::sort(thread.ticks, {}, &Tick::time_ns);
    return events.size() - late;
  }

  // Gives a full window to the search, and keeps what that is not done with.
  [[gnu::noinline]] void pass_on(Thread& thread) {
    thread.is_whole = false;
    const size_t ready = prepare(thread, kLateEvents);
    if (ready == 0) return;
    const std::span<const Event> events(thread.events.data(), ready);
    size_t done = search(thread, events, thread.events[ready].begin_ns, true);
    if (done < ready / 4) done = ready;  // A step that fills the window cannot be followed.
    thread.done_ns = events[done - 1].end_ns;
    thread.first_kept_ns = events[done - 1].begin_ns;
    std::erase_if(thread.ticks, [&](const Tick& tick) { return tick.time_ns < thread.done_ns; });
    thread.events.erase(thread.events.begin(),
                        thread.events.begin() + static_cast<ptrdiff_t>(done));
    enter(thread_id_);
  }

  size_t search(Thread& thread, std::span<const Event> events, uint64_t end_ns, bool is_open) {
    thread.first_ns = std::min(thread.first_ns, events.front().begin_ns);
    thread.last_ns = events.back().end_ns;
    const Interval time{std::max(thread.done_ns, process_.life.begin_ns), end_ns};
    return thread.search.add(
        {events, thread.ticks, table_, stacks_, process_.facts.period_ns, time, is_open});
  }

  // If a site's callers take turns and nearly all its calls were walked, each caller gets a symbol.
  void tell_callers_apart(std::vector<Event>& events) {
    constexpr size_t kLeastTurns = 8, kCallsAnUnwalked = 20;
    struct Use {
      size_t calls = 0, unwalked = 0, turns = 0;
      const Stack* last = nullptr;
    };
    std::vector<Use> uses(table_.size());
    for (const Event& event : events) {
      Use& use = uses[event.symbol];
      ++use.calls;
      const Stack* const stack = stacks_.of(event);
      (stack == nullptr ? use.unwalked : use.turns) +=
          stack == nullptr || std::exchange(use.last, stack) != stack ? 1 : 0;
    }
    std::map<std::pair<Symbol, const Stack*>, Symbol> by_stack;
    std::map<std::pair<Symbol, Symbol>, Symbol> by_predecessor;  // For the few that have no path.
    Symbol before = 0;
    for (Event& event : events) {
      const Symbol base = event.symbol;
      if (const Use& use = uses[base];
          use.turns > kLeastTurns && use.unwalked * kCallsAnUnwalked <= use.calls) {
        Symbol& likely = by_predecessor.try_emplace({before, base}, base).first->second;
        if (const Stack* const stack = stacks_.of(event)) {
          const auto [entry, is_new] = by_stack.try_emplace({base, stack}, table_.size());
          if (is_new) table_.push_back(SymbolInfo(table_[base]));
          likely = entry->second;
        }
        event.symbol = likely;
      }
      before = event.symbol;
    }
  }

  ProcessSteps named_steps() {
    ProcessSteps found;
    for (auto& [key, named] : named_) {
      std::vector<Interval>& spans = named.spans;
      std::ranges::sort(spans, {},
                        [](Interval span) { return std::pair(span.begin_ns, ~span.end_ns); });
      uint64_t end_ns = 0, ns = 0;
      std::erase_if(spans, [&](Interval span) {
        if (span.begin_ns < end_ns) return true;
        end_ns = std::max(span.begin_ns, span.end_ns);
        add_to(ns, span.length());
        return false;
      });
      // An optimiser's "step" is only a small part of an iteration.
      const bool is_step = !marker_.empty() || named.name == "ProfilerStep" ||
                           (spans.size() > 1 && ns >= (end_ns - spans.front().begin_ns) / 2);
      if (!is_step || spans.size() <= found.spans->size()) continue;
      found.loops = {{0, spans.size(), "the range " + named.name, ""}};
      *found.spans = std::move(spans);
    }
    return found;
  }

  // Those of the first thread that has any.
  ProcessSteps found_steps(uint64_t stop_ns) {
    const uint64_t recorded_ns = process_.windows.empty() || !process_.facts.windowed
                                     ? kUnbounded
                                     : process_.windows.back().end_ns;
    const uint64_t end_ns = listed(std::min({stop_ns, recorded_ns, process_.life.end_ns}));
    const uint64_t done_ns = listed(std::min(done_ns_, process_.life.end_ns));
    const bool is_open = process_.is_cut() || end_ns < done_ns ||
                         is_in_gap({process_.life.end_ns, process_.life.end_ns});
    ProcessSteps first;
    for (auto& [id, thread] : threads_) {
      prepare(thread, 0);
      std::erase_if(thread.events, [&](const Event& event) { return event.begin_ns > end_ns; });
      if (thread.is_whole) tell_callers_apart(thread.events);
      for (std::span<const Event> rest = thread.events;
           !rest.empty() && !thread.search.is_full();) {
        const size_t done = search(thread, rest, end_ns, is_open);
        if (done == 0) break;
        thread.done_ns = rest[done - 1].end_ns;
        rest = rest.subspan(done);
      }
      const bool ends_early = is_open || thread.search.is_full();
      const Interval active{std::max(thread.first_ns, listed(ready_ns_)),
                            std::min(done_ns, ends_early ? thread.last_ns : end_ns)};
      ProcessSteps found = std::move(thread.search).finish(without_pauses(active));
      for (Interval& span : *found.spans)
        span = {unlisted_again(span.begin_ns), unlisted_again(span.end_ns)};
      if (!found.spans->empty()) return found;
      if (first.unavailable.empty()) first = std::move(found);
    }
    return first;
  }

  // Ends it so much earlier as recording was off.
  Interval without_pauses(Interval time) const {
    if (!process_.facts.windowed) return time;
    return {time.begin_ns, saturating_add(time.begin_ns, process_.recorded_ns(time))};
  }

  // Leaves out the steps past `stop_ns`, and those during which recording or listing was off. The
  // step before a gap may have been cut short by it.
  void keep_recorded(uint64_t stop_ns) {
    std::vector<Interval>& spans = *result_.spans;
    if (stop_ns == kUnbounded && process_.windows.size() < 2 && process_.unlisted.empty()) return;
    size_t kept = 0;
    for (StepLoop& loop : result_.loops) {
      const size_t first = kept;
      for (size_t i = loop.first; i < loop.first + loop.count; ++i) {
        const Interval span = spans[i];
        const uint64_t next_end_ns = spans[std::min(i + 1, spans.size() - 1)].end_ns;
        const bool is_paused =
            (process_.windows.size() > 1 && process_.recorded_ns(span) < span.length()) ||
            is_in_gap({span.begin_ns, next_end_ns});
        if (span.end_ns <= stop_ns && !is_paused) spans[kept++] = span;
      }
      loop.first = first;
      loop.count = kept - first;
    }
    spans.resize(kept);
    std::erase_if(result_.loops, [](const StepLoop& loop) { return loop.count == 0; });
  }

  std::string nothing_recurs() const {
    if (marker_.empty()) return "no MPI call, GPU launch, parallel region or range recurs";
    return fmt::format(
        "no range is named '{}', and no call, kernel, line or function of that name "
        "recurs",
        marker_);
  }

  std::string marker_;
  bool is_searched_ = false;
  Stacks stacks_;
  std::vector<Site> sites_;        // By slot.
  std::vector<SymbolInfo> table_;  // With a marker, that is symbol 0.
  std::map<std::tuple<Role, std::string, std::string>, Symbol> by_key_;
  std::vector<std::pair<uint32_t, Symbol>> launched_;   // The GPU's work, with its correlation.
  std::map<std::pair<uint32_t, Symbol>, Named> named_;  // By thread.
  std::map<uint32_t, Thread> threads_;
  uint32_t thread_id_ = format::kNoThread;
  Thread* thread_ = nullptr;                      // That one, if its events are wanted.
  uint64_t ready_ns_ = 0, done_ns_ = kUnbounded;  // Between MPI_Init and MPI_Finalize.
  uint64_t known_until_ns_ = kUnbounded;
  Stop stop_{kUnbounded, ""}, named_stop_{kUnbounded, ""};
};

}  // namespace
}  // namespace stepping

void ask_for_steps(Needs& needs, std::span<const Process* const> processes,
                   const std::string& marker) {
  std::set<stepping::ProcessKey> keys;
  for (const Process* process : processes) keys.insert(stepping::key_of(*process));
  needs.ask<ProcessSteps>(to_bytes(keys, marker));
}

const SinkKind kProcessStepsSink = sink_kind<stepping::ProcessStepsSink>();

}  // namespace hpcprof::report
