#include "tools/report/matching/activities.h"

#include "common/base/units.h"
#include "tools/report/matching/lanes.h"
#include "tools/report/matching/question_tally.h"

namespace hpcprof::report {
namespace {

// A thread's ranges come by their ends, the inner ones first. This gives the stretches in which
// each was the innermost, in order.
Parcels innermost_ranges(BlockStore& store, ParcelSpan ranges) {
  Outbox<LabelledInterval> pieces(store);
  std::vector<LabelledInterval> open;
  uint64_t now_ns = kUnbounded;
  const auto go_back_to = [&](uint64_t time_ns) {
    for (; !open.empty(); open.pop_back()) {
      const Interval piece{std::max(open.back().begin_ns, time_ns), now_ns};
      if (piece.length() > 0) pieces.emplace(0, piece.begin_ns, piece.length(), open.back().label);
      now_ns = std::min(now_ns, piece.begin_ns);
      if (open.back().begin_ns < time_ns) break;
    }
    now_ns = std::min(now_ns, time_ns);
  };
  for (ParcelReader<LabelledInterval, true> range(store, ranges); range; range.next()) {
    go_back_to(range->end_ns());
    open.push_back(*range);
  }
  go_back_to(0);
  const Parcels backwards = pieces.finish();
  for (ParcelReader<LabelledInterval, true> piece(store, backwards); piece; piece.next())
    pieces.append(0) = *piece;
  return pieces.finish();
}

// Labels every moment of a thread: MPI calls and spins first, CUDA calls in their gaps, and
// samples in what is left.
class Labeller {
 public:
  Labeller(const RankTrace& trace, uint32_t thread, BlockStore& store, LabelNumbers& labels,
           QuestionTally& tally, Interval region)
      : region_(region),
        labels_(labels),
        tally_(tally),
        ranges_(innermost_ranges(store, trace.track(RankTrace::kRanges, thread))),
        spins_(store, trace.track(RankTrace::kSpins, thread)),
        gpu_calls_(store, trace.track(RankTrace::kGpuCalls, thread)),
        samples_(store, trace.track(RankTrace::kSamples, thread)),
        off_cpu_(store, ranges_.empty() ? trace.track(RankTrace::kOffCpuSamples, thread) : ranges_),
        period_ns_(trace.process->facts.period_ns),
        // A busy thread has a sample in any two periods.
        reach_ns_(std::max(saturating_mul(period_ns_, 2), 10 * kMillisecond)),
        // Short waits for a core are only sampled, so some have no record.
        reach_after_ns_(saturating_mul(reach_ns_, trace.process->coverage.off_cpu ? 4 : 1)),
        not_sampled_(labels.number_of(kNotSampled)),
        silence_(labels.number_of(trace.has_every_sample ? kOffCpu : kNotSampled)),
        previous_(labels.number_of(kNotRecorded)) {}

  void add_calls(std::span<const LabelledInterval> calls) {
    while (!(calls = add_undisturbed(calls)).empty()) {
      add_call(calls.front());
      calls = calls.subspan(1);
    }
  }

  void finish() { add_call({kUnbounded, 0, kNotRecorded}); }

  // What the samples between the region's calls stand for.
  uint64_t sampled_ns() const { return sampled_ns_; }

 private:
  // In a run of very many calls, most have only a short gap before them, with nothing else in it.
  // This adds the first calls while they are so, and returns the rest.
  std::span<const LabelledInterval> add_undisturbed(std::span<const LabelledInterval> calls) {
    uint64_t until_ns = tally_.window_end_ns(), now_ns = tally_.now_ns();
    for (const auto* track : {&spins_, &gpu_calls_, &samples_, &off_cpu_}) {
      if (*track) until_ns = std::min(until_ns, (*track)->begin_ns);
    }
    QuestionTally::Piece* piece = tally_.room_for(2 * calls.size());
    uint32_t previous = previous_;
    auto call = calls.begin();
    for (; call != calls.end(); ++call) {
      const uint64_t begin_ns = call->begin_ns, end_ns = call->end_ns();
      if (begin_ns <= now_ns || begin_ns - now_ns > reach_ns_ || end_ns <= begin_ns ||
          end_ns > until_ns || call->label >= labels_.sites())
        break;
      const auto site = static_cast<uint32_t>(call->label);
      *piece++ = {begin_ns, last_between(uint64_t{previous} << 32 | site)};
      *piece++ = {now_ns = end_ns, previous = site};
    }
    previous_ = previous;
    tally_.keep_up_to(piece);
    return {call, calls.end()};
  }

  void add_call(const LabelledInterval& call) {
    for (; spins_ && spins_->begin_ns < call.begin_ns; spins_.next()) in_mpi(*spins_);
    in_mpi(call);
  }

  void in_mpi(const LabelledInterval& call) {
    const uint32_t site = labels_.number_of(call.label);
    if (gpu_calls_ && gpu_calls_->begin_ns < call.begin_ns && !in_gpu_calls(call.begin_ns)) {
    } else {
      sampled(call.begin_ns, site);
    }
    tally_.until(call.end_ns(), previous_ = site);
  }

  // False if the last of them lasts past `end_ns`.
  [[gnu::noinline]] bool in_gpu_calls(uint64_t end_ns) {
    for (; gpu_calls_ && gpu_calls_->begin_ns < end_ns; gpu_calls_.next()) {
      const LabelledInterval& call = *gpu_calls_;
      if (call.end_ns() <= std::max(call.begin_ns, tally_.now_ns())) continue;
      const uint32_t label = labels_.number_of(call.label);
      sampled(call.begin_ns, label);
      tally_.until(std::min(call.end_ns(), end_ns), previous_ = label);
      if (call.end_ns() > end_ns) return false;
    }
    return true;
  }

  [[gnu::always_inline]] void sampled(uint64_t end_ns, uint32_t next) {
    if (end_ns <= tally_.now_ns()) return;
    uint32_t& last = last_between(uint64_t{previous_} << 32 | next);
    if (off_cpu_ && off_cpu_->begin_ns < end_ns) [[unlikely]] {
      return off_cpu(end_ns, last);
    }
    on_cpu(end_ns, last);
  }

  [[gnu::noinline]] void off_cpu(uint64_t end_ns, uint32_t& last) {
    const Interval gap{tally_.now_ns(), end_ns};
    for (; off_cpu_ && off_cpu_->begin_ns < end_ns; off_cpu_.next()) {
      const LabelledInterval& pause = *off_cpu_;
      if (pause.end_ns() <= tally_.now_ns()) continue;
      const uint32_t label = labels_.number_of(pause.label);
      if (pause.begin_ns > tally_.now_ns()) on_cpu(pause.begin_ns, last);
      // One that is much longer than its gap stands for many short pauses, as a sample does.
      if (pause.length_ns / 2 > gap.length() && pause.label != kSuspended && ranges_.empty())
        last = label;
      tally_.until(std::min(pause.end_ns(), end_ns), label);
      if (pause.end_ns() > end_ns) return;
    }
    if (end_ns > tally_.now_ns()) on_cpu(end_ns, last);
  }

  [[gnu::always_inline]] void on_cpu(uint64_t end_ns, uint32_t& last) {
    uint64_t reach_ns = reach_ns_;
    for (; samples_ && samples_->begin_ns < end_ns; samples_.next()) {
      const uint64_t time_ns = samples_->begin_ns;
      if (time_ns < tally_.now_ns()) continue;
      reach_ns = reach_after_ns_;
      const uint64_t length_ns = std::max(samples_->length_ns, period_ns_);
      if (region_.holds(time_ns)) add_to(sampled_ns_, length_ns);
      if (time_ns - tally_.now_ns() > std::max(reach_ns, length_ns))
        tally_.until(time_ns - length_ns, silence_);
      tally_.until(time_ns, last = labels_.number_of(samples_->label));
    }
    tally_.until(end_ns, end_ns - tally_.now_ns() > reach_ns ? silence_ : last);
  }

  [[gnu::always_inline]] uint32_t& last_between(uint64_t calls) {
    auto& [known, last] = recent_[hash_slot(calls, kRecentBits)];
    if (last == nullptr || known != calls) [[unlikely]] {
      if (last_seen_.size() >= kMaxIds) {
        last_seen_.clear();
        recent_ = {};
      }
      last = &last_seen_.try_emplace(known = calls, not_sampled_).first->second;
    }
    return *last;
  }

  static constexpr int kRecentBits = 6;

  const Interval region_;
  LabelNumbers& labels_;
  QuestionTally& tally_;
  const Parcels ranges_;  // They take the place of samples off the CPU.
  ParcelReader<LabelledInterval> spins_, gpu_calls_, samples_, off_cpu_;
  const uint64_t period_ns_, reach_ns_, reach_after_ns_;
  const uint32_t not_sampled_, silence_;
  uint32_t previous_;
  uint64_t sampled_ns_ = 0;
  std::unordered_map<uint64_t, uint32_t> last_seen_;  // By the calls before and after.
  std::array<std::pair<uint64_t, uint32_t*>, 1 << kRecentBits> recent_{};
};

// The path is on a stream only while that has work, which runs or is yet to begin.
void label_stream(const RankTrace& trace, uint32_t lane, const BlockStore& store,
                  LabelNumbers& labels, QuestionTally& tally) {
  const uint32_t queued = labels.number_of(kQueued);
  for (ParcelReader<LabelledInterval> work(store, trace.track(RankTrace::kGpuWork, lane)); work;
       work.next()) {
    tally.until(work->begin_ns, queued);
    tally.until(work->end_ns(), labels.number_of(work->label));
  }
  tally.until(kUnbounded, queued);
}

// Without samples off the CPU, many short sleeps look like the work between them. So if functions
// were given clearly more time than their samples stand for, the excess is unknown.
void keep_to_samples(const RankTrace& trace, uint64_t sampled_ns, Answers& answers) {
  const auto is_function = [](Label label) {
    return label >= kFirstFunction && label < kFirstStalled;
  };
  uint64_t given_ns = 0;
  for (const auto& [label, ns] : answers.in_region) add_to(given_ns, is_function(label) ? ns : 0);
  const auto period_ns = static_cast<double>(trace.process->facts.period_ns);
  const double noise_ns = 3 * std::sqrt(static_cast<double>(given_ns) * period_ns);
  if (!trace.has_every_sample ||
      given_ns <= saturating_add(sampled_ns, std::max(nearest_whole(noise_ns), given_ns / 10)))
    return;
  const auto cut = [&](Answers::ByLabel& times) {
    uint64_t excess_ns = 0;
    for (auto& [label, ns] : times) {
      if (!is_function(label)) continue;
      excess_ns += ns - scaled_by(ns, sampled_ns, given_ns);
      ns = scaled_by(ns, sampled_ns, given_ns);
    }
    if (excess_ns > 0) add_to(times[kOffCpu], excess_ns);
  };
  cut(answers.in_region);
  for (auto& [account, times] : answers.by_account) cut(times);
}

}  // namespace

void for_each_activity(const RankTrace& trace, const RankOutline& outline, BlockStore& store,
                       const std::function<void(Interval, Label)>& take) {
  LabelNumbers labels(trace.sites.size());
  QuestionTally tally(outline, {0, 0}, labels, store, {});
  tally.take_piece = take;
  Labeller labeller(trace, outline.main_thread, store, labels, tally, {0, 0});
  for (ParcelReader<LabelledInterval> calls(store, trace.track(RankTrace::kCalls)); calls;
       calls.next_block())
    labeller.add_calls(calls.block());
  labeller.finish();
  Answers unasked;
  tally.finish(unasked);
}

Answers answer(const RankTrace& trace, const RankOutline& outline, Interval region,
               BlockStore& store, const std::map<uint32_t, ParcelSpan>& questions) {
  const Process& process = *trace.process;
  const auto recorded_ns = [&process, region, is_windowed = process.facts.windowed](Interval span) {
    return is_windowed ? process.recorded_ns(region.clip(span)) : region.clip(span).length();
  };
  Answers answers;
  LabelNumbers labels(trace.sites.size());
  const auto own = questions.find(outline.main_thread);
  QuestionTally tally(outline, region, labels, store,
                      own != questions.end() ? own->second : ParcelSpan());
  Labeller labeller(trace, outline.main_thread, store, labels, tally, region);
  for (ParcelReader<LabelledInterval> calls(store, trace.track(RankTrace::kCalls)); calls;
       calls.next_block()) {
    labeller.add_calls(calls.block());
    uint64_t ns = 0;
    for (const LabelledInterval& call : calls.block())
      add_to(ns, recorded_ns({call.begin_ns, call.end_ns()}));
    add_to(answers.mpi_ns, ns);
  }
  labeller.finish();
  tally.finish(answers);
  uint64_t sampled_ns = labeller.sampled_ns();
  for (const auto& [lane, asked] : questions) {
    if (lane == outline.main_thread) continue;
    QuestionTally others(outline, {0, 0}, labels, store, asked);
    if (is_stream(lane)) {
      label_stream(trace, lane, store, labels, others);
    } else {
      Labeller thread(trace, lane, store, labels, others, region);
      thread.finish();
      add_to(sampled_ns, thread.sampled_ns());
    }
    others.finish(answers);
  }
  if (auto walked = answers.by_account.extract(kRegionAccount))
    answers.in_region = std::move(walked.mapped());
  if (!process.coverage.off_cpu) keep_to_samples(trace, sampled_ns, answers);
  for (ParcelReader<LabelledInterval> sample(store, trace.track(RankTrace::kFoldedSamples)); sample;
       sample.next()) {
    if (region.holds(sample->begin_ns)) add_to(answers.in_region[sample->label], sample->length_ns);
  }
  for (ParcelReader<LabelledInterval> total(store, trace.track(RankTrace::kTotals)); total;
       total.next()) {
    const Interval span{total->begin_ns, total->end_ns()};
    const uint64_t ns = total->label, inside = region.clip(span).length();
    if (ns == span.length()) {
      add_to(answers.mpi_ns, recorded_ns(span));
    } else if (region.holds(span)) {
      add_to(answers.mpi_ns, ns);
    } else if (inside > 0) {
      add_to(answers.mpi_ns, scaled_by(ns, inside, span.length()));
      add_to(answers.doubt_ns, std::min({ns, inside, span.length() - inside}));
    }
  }
  const auto share_in_region = [&](RankTrace::Track track) {
    uint64_t ns = 0;
    for (ParcelReader<LabelledInterval> share(store, trace.track(track)); share; share.next()) {
      const uint64_t inside = region.clip({share->begin_ns, share->end_ns()}).length();
      add_to(ns, scaled_by(share->label, inside, share->length_ns));
    }
    return ns;
  };
  answers.own_ns = share_in_region(RankTrace::kOwnTime);
  answers.side_wait_ns = share_in_region(RankTrace::kSideWaits);
  answers.stalled_ns = share_in_region(RankTrace::kStalled);
  answers.without_core_ns = share_in_region(RankTrace::kWithoutCore);
  answers.stopped_ns = share_in_region(RankTrace::kStopped);
  answers.stopped_in_mpi_ns = share_in_region(RankTrace::kStoppedInMpi);
  return answers;
}

}  // namespace hpcprof::report
