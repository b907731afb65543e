#include "tools/report/output/html/events/encoded_process.h"

#include <fmt/format.h>

#include "tools/report/model/sample_totals.h"
#include "tools/report/model/untraced_calls.h"
#include "tools/report/output/html/events/counter_series.h"
#include "tools/report/output/html/events/row_writer.h"
#include "tools/report/output/html/json.h"
#include "tools/report/output/timeline/gpu_timeline.h"
#include "tools/report/output/timeline/memory_timeline.h"

namespace hpcprof::report::html {
namespace {

// Passes a timeline only what it makes its counters from.
class OnlyMeasurements final : public EventSink {
 public:
  explicit OnlyMeasurements(EventSink& sink) : sink_(sink) {}

  Needs needs() const override { return {.measurements = true}; }
  using EventSink::add;
  void add(const Measurement& measurement) override { sink_.add(measurement); }
  void finish() override { sink_.finish(); }

 private:
  EventSink& sink_;
};

std::string own_stretch(const Process& process, Interval span) {
  return fmt::format("[{},{}]", own_page_time(process, span.begin_ns),
                     own_page_time(process, span.end_ns));
}

std::string times_members(const Process& process) {
  std::vector<std::string> windows, replays;
  for (const Interval window : process.windows) windows.push_back(own_stretch(process, window));
  for (const format::Replay& replay : process.replays)
    replays.push_back(own_stretch(process, {replay.start_ns, replay.stop_ns}));
  return fmt::format(
      R"("offset":{},"drift":{},"life":{},"windows":{},"isWindowed":{},"replays":{})",
      process.correction.offset_ns, process.correction.drift, own_stretch(process, process.life),
      array_of(windows), process.facts.windowed, array_of(replays));
}

// What the threads' clocks have beyond their samples is time without a stack. Null if there is
// none.
std::string clocks_json(const Process& process) {
  if (!process.coverage.off_cpu || !process.unavailable("cpu").empty() || !process.status)
    return "null";
  std::vector<std::string> threads;
  for (const auto& [thread, clocks] : process.thread_times) {
    threads.push_back(fmt::format("[{},{},{},{},{},{:d}]", thread, clocks.wall_ns,
                                  saturating_add(clocks.user_ns, clocks.kernel_ns),
                                  clocks.kernel_ns, clocks.blocked_ns,
                                  is_helper_thread(process, thread)));
  }
  return fmt::format(R"({{"span":{},"threads":{}}})",
                     own_stretch(process, {process.life.begin_ns, process.status->time_ns}),
                     array_of(threads));
}

std::string why_mpi_is_unknown(const ExportedProcess& exported, const Damage& damage) {
  const Process& process = exported.process;
  if (damage.missing_chunks > 0 || damage.unreadable_chunks > 0 ||
      process.lost(LossKind::kCallsDropped))
    return "some of its events were lost";
  // torchrun's ranks have no MPI, so no time in it is missing.
  if (process.mpi && !process.is_worker && !process.unavailable("mpi").empty())
    return process.unavailable("mpi");
  return untraced_mpi_calls(process, exported.definitions, exported.symbols);
}

}  // namespace

EncodedProcess::EncodedProcess(const ReportContext& context, const ProcessSurvey& survey,
                               const RunWaits& waits, const Retention& plan, Retention::Level level,
                               Progress& progress)
    : process_(context, *survey.process), keys_(process_.definitions, context.symbols) {
  const Process& process = process_.process;
  LaneRows rows(process, plan, level);
  SummaryBins bins(process, process_.definitions, plan, waits.main_thread(process));
  RowWriter writer(process_, waits, rows, keys_, bins);
  CounterSeries counters(plan.time, plan.counter_points);
  GpuTimeline gpu(process_, survey.has_gpu_memory, counters);
  OnlyMeasurements gpu_counters(gpu);
  MemoryTimeline memory(process_, counters);
  EventSink* const sinks[] = {&writer, &bins, &gpu_counters, &memory};
  EventStream stream(process, process_.definitions, process_.time, sinks);
  writer.stream = &stream;
  stream.run(progress);
  keys_.finish();

  rows.write(rows_);
  if (plan.has_activities && survey.activity_bytes > 0) {
    waits.write_activities(process, process_.time, rows_);
  } else {
    put_sized("null", rows_);
  }
  pool_ = std::move(rows.pool);
  bins.write(bins_);
  header_ = fmt::format(R"({{"hasKernel":{},"hasOffCpu":{},"clocks":{},"counters":{}}})",
                        process.coverage.kernel, process.coverage.off_cpu, clocks_json(process),
                        counters.json());
  members_ = fmt::format(
      R"("rank":{},"label":{},"host":{},{},"unknown":{},"gaps":{},"lanes":{},"level":{},)"
      R"("hasSpreadTotals":{},"mpiNs":{},"waitedNs":{},"causedNs":{})",
      process.mpi ? std::to_string(process.mpi->rank) : "null", quoted_text(process.label()),
      quoted_text(process.facts.host), times_members(process),
      quoted_text(why_mpi_is_unknown(process_, stream.damage())), writer.gaps_json(),
      writer.lanes_json(), static_cast<int>(level), bins.has_spread_totals(), survey.mpi_ns,
      survey.waited_ns, survey.caused_ns);
  process_.definitions.frames = IdTable<format::Frame>();  // It may wait long for its turn.
}

void EncodedProcess::write(Dictionary& dictionary, std::string& block, SamplePool& pool) const {
  put_sized(header_, block);
  const Dictionary::KeyNumbers numbers = dictionary.add(process_, keys_);
  put_varint(numbers.of_rows.size(), block);
  int64_t latest = 0;
  for (const int64_t number : numbers.of_rows)
    put_varint(zigzag_of(number - std::exchange(latest, number)), block);
  block += rows_;
  for (const auto& [place, amounts] : pool_) {
    const auto [thread, cut, key] = place;
    pool[{thread, cut, numbers.of_pool[key]}].add(amounts);
  }
}

}  // namespace hpcprof::report::html
