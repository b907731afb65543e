// Measures a process's ThreadUse.
#include "tools/report/model/thread_use.h"

#include <deque>

#include "tools/report/model/call_roles.h"
#include "tools/report/model/domain_sink.h"
#include "tools/report/model/sample_labels.h"

namespace hpcprof::report {
namespace {

class ThreadUseSink final : public DomainSink<ThreadUse> {
 public:
  ThreadUseSink(Profile& profile, const Symbols& symbols)
      : DomainSink(profile, symbols), time_(profile.time.clip(process_.life)) {
    for (uint32_t slot = 0; process_.has_regions_of("openmp") && slot < definitions_.sites.slots();
         ++slot) {
      const std::string& name = definitions_.sites.at(slot).name;
      const CallRole role = definitions_.roles[slot] == Role::kCommunication
                                ? traits_of_call(name).role
                                : CallRole::kOther;
      sites_.push_back({role, name == format::kWorkName, name == "omp parallel"});
    }
  }

  Needs needs() const override {
    if (!process_.has_regions_of("openmp")) return {};
    return {.roles = {Role::kCommunication, Role::kRegion},
            .samples = true,
            .measurements = true,
            .off_cpu_samples = true};
  }

  void add(const Slice& slice) override {
    const Site site = sites_[slice.site];
    bound_time(site.role, slice.span);
    Thread& thread = threads_.obtain(slice.thread);
    if (slice.role == Role::kCommunication) {
      return add_to(thread.mpi_ns, process_.recorded_ns(time_.clip(slice.span)));
    }
    thread.is_in_team |= site.is_work;
    if (site.is_region) region_ = slice.span;
    if (site.is_region && !slice.is_finished)
      add_to(thread.unmeasured_ns, time_.clip(region_).length());
  }

  void add(const Total& total) override {
    Thread& thread = threads_.obtain(total.thread);
    thread.is_in_team |= sites_[total.site].is_work;
    if (total.role != Role::kCommunication) return;
    if (total.calls > 0) bound_time(sites_[total.site].role, total.span);
    add_to(thread.mpi_ns, part_of(saturating_add(total.total_ns, total.idle_ns), total.span));
  }

  void add(const Measurement& measurement) override {
    if (const auto* team = measurement.record.as<format::RegionTeam>()) {
      if (!is_outermost(team->level) || !time_.touches(region_)) return;
      Thread& thread = threads_.obtain(measurement.thread);
      thread.team = std::max(thread.team, team->threads);
      const bool is_measured = team->measured && time_.holds(region_);
      add_to(is_measured ? thread.in_regions_ns : thread.unmeasured_ns,
             time_.clip(region_).length());
      if (is_measured) add_to(thread.busy_ns, team->busy_ns);
      if (measurement.thread != format::kMainThread) return;
      for (Serial& serial : serial_) serial.add_region(region_);
    } else if (const auto* total = measurement.record.as<format::TeamTotal>()) {
      const Interval span{total->begin_ns, total->end_ns};
      if (!is_outermost(total->level) || !time_.touches(span)) return;
      Thread& thread = threads_.obtain(measurement.thread);
      thread.team = std::max(thread.team, total->threads);
      add_to(thread.in_regions_ns, part_of(total->wall_ns, span));
      if (process_.unlisted_ns(span) <= span.length() / 2)  // Otherwise no samples have times.
        add_to(thread.unlisted_ns, part_of(total->wall_ns, span));
      add_to(thread.busy_ns, part_of(total->busy_ns, span));
      add_to(thread.unmeasured_ns, part_of(total->unmeasured_ns, span));
    }
  }

  // Time in which the thread was blocked is for another finding to explain.
  void add(const Sample& sample) override {
    const bool is_runnable = sample.state == format::RunState::kRunnable;
    if (sample.thread != format::kMainThread) return;
    if (!is_runnable && !format::is_on_cpu(sample.state)) return;
    if (!sample.time_ns)
      return add_to(untimed_ns_[sample.frame], part_of(sample.wall_ns, sample.total_span));
    serial_[is_runnable ? 1 : 0].add_sample(
        {*sample.time_ns - std::min(*sample.time_ns, is_runnable ? sample.wall_ns / 2 : 0),
         sample.frame, sample.wall_ns});
  }

  void finish() override {
    if (!process_.has_regions_of("openmp")) return;
    const Thread main = threads_.obtain(format::kMainThread);
    const uint64_t all_ns =
        saturating_sub(process_.recorded_ns(time_), process_.replayed_ns(time_));
    uint64_t others_regions_ns = 0, mpi_ns = main.mpi_ns;
    for (uint32_t slot = 1; slot < threads_.slots(); ++slot) {
      if (threads_.id_at(slot) == format::kMainThread) continue;
      add_to(others_regions_ns, threads_.at(slot).in_regions_ns);
      if (threads_.at(slot).is_in_team) add_to(mpi_ns, threads_.at(slot).mpi_ns);
    }
    result_ = {
        .threads = std::max(main.team, 1U),
        .outside_mpi_ns = saturating_sub(all_ns, main.mpi_ns),
        .in_regions_ns = main.in_regions_ns,
        .worked_ns = saturating_sub(
            saturating_add(saturating_sub(all_ns, main.in_regions_ns), main.busy_ns), mpi_ns),
        .unlisted_ns = main.unlisted_ns};
    const uint64_t doubt_ns = all_ns / 50;
    if (lacks_levels_) {
      result_.unavailable = "this profile does not have its threads' waits; record again";
    } else if (profile_.lost_events()) {
      result_.unavailable = process_.label() + " lost events";
    } else if (main.unmeasured_ns > doubt_ns) {
      result_.unavailable =
          "a parallel region crosses an end of the time in this report, or had threads or tasks "
          "that were not seen";
    } else if (others_regions_ns > doubt_ns) {
      result_.unavailable = "parallel regions are opened outside the main thread";
    }
    add_serial_work();
  }

 private:
  struct Site {
    CallRole role;
    bool is_work, is_region;
  };

  // Finds the samples that lie in no region. Each kind comes in order, but either may be ahead.
  class Serial {
   public:
    struct Tick {
      uint64_t time_ns;
      uint32_t frame;
      uint64_t ns;
    };

    explicit Serial(const Interval& time) : time_(time) {}

    void add_region(Interval span) {
      constexpr size_t kMostWaiting = 1 << 16;  // Samples of one kind may never come.
      if (regions_.size() >= kMostWaiting) regions_.pop_front();
      regions_.push_back(span);
      merge();
    }

    void add_sample(Tick tick) {
      ticks_.push_back(tick);
      merge();
    }

    const std::map<uint32_t, uint64_t>& finish() {
      add_region({kUnbounded, kUnbounded});
      return by_frame_;
    }

    void forget() { by_frame_.clear(); }

   private:
    void merge() {
      while (!ticks_.empty() && !regions_.empty()) {
        const Tick& tick = ticks_.front();
        if (tick.time_ns > regions_.front().end_ns) {
          regions_.pop_front();
          continue;
        }
        if (tick.time_ns < regions_.front().begin_ns && time_.holds(tick.time_ns))
          add_to(by_frame_[tick.frame], tick.ns);
        ticks_.pop_front();
      }
    }

    const Interval& time_;
    std::deque<Interval> regions_;
    std::deque<Tick> ticks_;
    std::map<uint32_t, uint64_t> by_frame_;
  };

  struct Thread {
    uint32_t team = 0;
    bool is_in_team = false;
    uint64_t mpi_ns = 0, in_regions_ns = 0, unlisted_ns = 0, unmeasured_ns = 0, busy_ns = 0;
  };

  // Without its time, a sample is serial if its whole stack has no frame of OpenMP's.
  void add_serial_work() {
    SampleLabels labels(definitions_, symbols_);
    const auto add = [&](uint32_t frame, uint64_t ns) {
      const FunctionId id = labels.of(frame).function;
      if (ns > 0 && is_work(id)) add_to(result_.serial_ns[id], ns);
    };
    for (Serial& serial : serial_) {
      for (const auto& [frame, ns] : serial.finish()) add(frame, ns);
    }
    const auto enter = [&](const format::Frame& next, uint8_t& is_outside) {
      for (const FunctionId id :
           symbols_.place(definitions_, next.module, next.address).functions) {
        if (layer_of(id, symbols_) == SampleLabel::Layer::kOpenMp) is_outside = 0;
      }
    };
    StackFold<uint8_t> outside(definitions_, 1, 0);
    for (const auto& [frame, ns] : untimed_ns_) {
      if (outside.of(frame, enter) != 0) add(frame, ns);
    }
  }

  // What came before MPI_Init is forgotten.
  void bound_time(CallRole role, Interval call) {
    if (role == CallRole::kFinalize) time_.end_ns = std::min(time_.end_ns, call.begin_ns);
    if (role != CallRole::kInit || call.end_ns <= time_.begin_ns) return;
    time_.begin_ns = call.end_ns;
    for (uint32_t slot = 0; slot < threads_.slots(); ++slot) threads_.at(slot) = {};
    for (Serial& serial : serial_) serial.forget();
    untimed_ns_.clear();
  }

  bool is_outermost(uint32_t level) {
    lacks_levels_ |= level == 0;
    return level == 1;
  }

  uint64_t part_of(uint64_t ns, Interval span) const {
    return time_.holds(span) ? ns : scaled_by(ns, time_.clip(span).length(), span.length());
  }

  bool is_work(FunctionId id) const {
    const Function& function = symbols_.function(id);
    return id != kOwnCode && !is_mpi_function(function) &&
           !function.module.starts_with("libcuda") && !function.name.starts_with("[OpenMP");
  }

  Interval time_;
  std::vector<Site> sites_;  // By slot.
  IdTable<Thread> threads_;
  std::array<Serial, 2> serial_{Serial(time_), Serial(time_)};  // On a CPU, and waiting for one.
  std::map<uint32_t, uint64_t> untimed_ns_;  // The main thread's totals of samples, by frame.
  Interval region_;                          // A team's record directly follows it.
  bool lacks_levels_ = false;
};

}  // namespace

extern const SinkKind kThreadUseSink = sink_kind<ThreadUseSink>();

}  // namespace hpcprof::report
