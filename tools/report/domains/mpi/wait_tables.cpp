// The tables `waits`, `critical_path` and `efficiency`.
#include <fmt/format.h>

#include "tools/report/matching/rank_trace.h"
#include "tools/report/matching/replay/replay.h"
#include "tools/report/model/thread_use.h"
#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

Cell state_of(const Activity& activity) {
  return std::string(activity.is_blocked ? "blocked" : "");
}

class WaitingTable : public TableBuilder {
 public:
  using TableBuilder::TableBuilder;

  void add(const Profile& /*profile*/) override {}
  bool needs_waits() const override { return true; }
  void use(const Waiting& waiting) override { waiting_ = &waiting; }

  std::optional<std::string_view> source_for(const Process& process) const override {
    return process.gpu_tracer && covers_gpu_of(process) ? std::optional("cuda") : std::nullopt;
  }

  Table finish() override {
    Table table;
    table.unavailable = waiting_->unavailable;
    fill(*waiting_, table);
    if (!table.unavailable.empty()) {
      table.notes = {fmt::format("`{}` is unavailable: {}", name(), table.unavailable)};
    }
    return table;
  }

 private:
  // Whether the table needs no more of a process than its GPU's events. The ranks of torchrun and
  // of PyTorch's traces communicate through kernels.
  virtual bool covers_gpu_of(const Process& process) const {
    return process.mpi && (process.is_worker || process.imported);
  }

  virtual std::string_view name() const = 0;
  virtual void fill(const Waiting& waiting, Table& table) const = 0;

  const Waiting* waiting_ = nullptr;
};

class WaitsTable : public WaitingTable {
 public:
  using WaitingTable::WaitingTable;

 private:
  std::string_view name() const override { return "waits"; }

  void fill(const Waiting& waiting, Table& table) const override {
    const bool has_via = std::ranges::any_of(waiting.waits, [&](const Waiting::Wait& wait) {
      return waiting.calls[wait.call].via.has_value();
    });
    table.columns = {{"kind", Kind::kText, "kind"},
                     {"name", Kind::kText, "call"},
                     {"function", Kind::kFunction, "caller"},
                     {"module", Kind::kText, ""},
                     {"location", Kind::kLocation, "where"},
                     {"via_function", Kind::kFunction, has_via ? "under" : ""},
                     {"via_location", Kind::kLocation, has_via ? "at" : ""},
                     {"waiting_rank", Kind::kId, "rank"},
                     {"causing_rank", Kind::kId, "for rank"},
                     {"cause_function", Kind::kFunction, "which was in"},
                     {"wait_ns", Kind::kTime, "waited"},
                     {"cause_state", Kind::kText, "state"}};
    for (const Waiting::Wait& wait : waiting.waits) {
      const CallLine& call = waiting.calls[wait.call];
      const Function& caller = context_.symbols.function(call.caller);
      table.rows.push_back(
          {std::string(name_of(wait.kind)), call.name, caller.name, caller.module, call.line,
           call.via ? context_.symbols.function(call.via->function).name : "",
           call.via ? call.via->line : "", wait.waiting_rank, wait.causing_rank,
           wait.cause ? waiting.activities[*wait.cause].function.name : "", wait.ns,
           wait.cause ? state_of(waiting.activities[*wait.cause]) : Cell()});
    }
    table.title = fmt::format("Waits and their causes ({}{} in all)", waiting.estimated(),
                              time_text(table.sum("wait_ns")));
    table.notes = waiting.notes;
    table.sort_by("wait_ns");
  }
};

class CriticalPathTable : public WaitingTable {
 public:
  using WaitingTable::WaitingTable;

 private:
  std::string_view name() const override { return "critical_path"; }
  bool covers_gpu_of(const Process& process) const override {
    return process.mpi || context_.run.ranks == 0;
  }

  void fill(const Waiting& waiting, Table& table) const override {
    table.columns = {{"rank", Kind::kId, "rank"},         {"name", Kind::kFunction, "in"},
                     {"module", Kind::kText, ""},         {"location", Kind::kLocation, "where"},
                     {"path_ns", Kind::kTime, "on path"}, {"share", Kind::kShare, "%"},
                     {"state", Kind::kText, "state"}};
    uint64_t all_ns = 0;
    for (const Waiting::Step& step : waiting.path) add_to(all_ns, step.ns);
    for (const Waiting::Step& step : waiting.path) {
      const Function& function = waiting.activities[step.activity].function;
      table.rows.push_back({context_.run.ranks > 0 ? Cell(step.rank) : Cell(),
                            Cell::verbatim(function.name), function.module, function.location,
                            step.ns, share_of(step.ns, all_ns),
                            state_of(waiting.activities[step.activity])});
    }
    table.title = fmt::format("Critical path (% of {}{})", waiting.estimated(), time_text(all_ns));
    table.notes = waiting.notes;
    table.sort_by("path_ns");
  }
};

class EfficiencyTable : public WaitingTable {
 public:
  using WaitingTable::WaitingTable;

  void ask(Needs& needs) const override { needs.ask<ThreadUse>(); }

  void use_predictor(Predictor& predictor) override {
    predictor_ = &predictor;
    predictor.expect({.has_ideal_network = true});
  }

  std::optional<std::string_view> source_for(const Process& process) const override {
    return context_.run.ranks == 0 && context_.has_regions_of("openmp") && !process.mpi
               ? std::optional("openmp")
               : WaitingTable::source_for(process);
  }

  void add(const Profile& profile) override {
    const ThreadUse& use = profile.get<ThreadUse>();
    if (!profile.process->has_regions_of("openmp") ||
        (context_.run.ranks > 0 && !profile.process->mpi))
      return;
    if (why_no_threads_.empty()) why_no_threads_ = use.unavailable;
    uses_[profile.process] = {use.worked_ns / use.threads, use.outside_mpi_ns};
  }

 private:
  struct Use {
    uint64_t worked_ns = 0, outside_mpi_ns = 0;  // The first is the mean of its threads.
  };

  std::string_view name() const override { return "efficiency"; }

  virtual bool splits_communication(const Waiting& /*waiting*/) const { return true; }

  // The run's length on an ideal network. It cannot be less than the longest useful time.
  Prediction ideal_run(const Waiting& waiting) const {
    const uint64_t most_ns = waiting.most_useful_ns();
    if (context_.run.world_size == 1 || most_ns == waiting.runtime_ns)
      return {.predicted_ns = most_ns};
    Prediction ideal = predictor_->predict({.has_ideal_network = true});
    ideal.predicted_ns = std::max(saturating_sub(waiting.runtime_ns, ideal.gain_ns()), most_ns);
    return ideal;
  }

  // What is left of the useful time if all of a rank's threads count.
  Use use_of_threads(const Waiting& waiting) const {
    Use all;
    for (const Waiting::Rank& rank : waiting.ranks) {
      const auto use = uses_.find(&context_.run.processes[rank.process]);
      add_to(all.outside_mpi_ns, rank.useful_ns);
      add_to(all.worked_ns,
             use == uses_.end()
                 ? rank.useful_ns
                 : std::min(rank.useful_ns,
                            scaled_by(saturating_add(rank.useful_ns, rank.side_wait_ns),
                                      use->second.worked_ns, use->second.outside_mpi_ns)));
    }
    for (const auto& [process, use] : uses_) {
      if (process->mpi && !waiting.ranks.empty()) continue;
      add_to(all.outside_mpi_ns, use.outside_mpi_ns);
      add_to(all.worked_ns, std::min(use.worked_ns, use.outside_mpi_ns));
    }
    const size_t count = waiting.ranks.empty() ? uses_.size() : waiting.ranks.size();
    return {all.worked_ns / count, all.outside_mpi_ns / count};
  }

  void fill(const Waiting& waiting, Table& table) const override {
    table.title = context_.any_process(has_traced_mpi)
                      ? "Efficiency between MPI_Init and MPI_Finalize"
                      : "Efficiency";
    table.columns = {{"name", Kind::kText, "efficiency"},
                     {"value", Kind::kShare, "%"},
                     {"meaning", Kind::kText, "meaning"}};
    if (table.unavailable.empty()) table.unavailable = waiting.no_useful_time;
    if (!waiting.left_out.empty()) table.notes = {waiting.left_out};
    if (!table.unavailable.empty()) return;
    const auto add_row = [&](std::string metric, uint64_t part, uint64_t whole,
                             std::string_view of_part, std::string_view of_whole) {
      table.rows.push_back({std::move(metric), share_of(part, whole),
                            fmt::format("{} ({}) of {} ({})", of_part, time_text(part), of_whole,
                                        time_text(whole))});
    };
    if (!waiting.ranks.empty()) {
      const uint64_t mean_ns = waiting.mean_useful_ns(), most_ns = waiting.most_useful_ns();
      add_row("parallel", mean_ns, waiting.runtime_ns, "the mean useful time", "the run");
      add_row("load_balance", mean_ns, most_ns, "the mean useful time", "the longest");
      add_row("communication", most_ns, waiting.runtime_ns, "the longest useful time", "the run");
    }
    if (!waiting.ranks.empty() && splits_communication(waiting)) {
      constexpr std::string_view kIdeal = "the run on an ideal network";
      if (const Prediction ideal = ideal_run(waiting); ideal.unavailable.empty()) {
        add_row("serialisation", waiting.most_useful_ns(), ideal.predicted_ns,
                "the longest useful time", kIdeal);
        add_row("transfer", ideal.predicted_ns, waiting.runtime_ns, kIdeal, "the run");
      } else {
        for (const char* metric : {"serialisation", "transfer"})
          table.rows.push_back({std::string(metric), Cell(), "unknown: " + ideal.unavailable});
      }
    }
    if (uses_.empty() || (context_.run.ranks > 0 && waiting.ranks.empty())) return;
    const Use use = use_of_threads(waiting);
    const size_t first = table.rows.size();
    add_row("threads", use.worked_ns, use.outside_mpi_ns, "the mean thread's work",
            "the mean useful time");
    if (waiting.ranks.empty()) {
      table.title = "Efficiency";
    } else {
      add_row("hybrid", use.worked_ns, waiting.runtime_ns, "the mean thread's work", "the run");
    }
    for (size_t i = first; !why_no_threads_.empty() && i < table.rows.size(); ++i) {
      table.rows[i] = {table.rows[i].front(), Cell(), "unknown: " + why_no_threads_};
    }
  }

  std::map<const Process*, Use> uses_;
  std::string why_no_threads_;
  Predictor* predictor_ = nullptr;
};

// The overview replays a run only for a loss that is worth splitting, and only if that is quick.
class BriefEfficiencyTable : public EfficiencyTable {
 public:
  using EfficiencyTable::EfficiencyTable;

 private:
  bool splits_communication(const Waiting& waiting) const override {
    constexpr uint64_t kLeastLossPart = 20;
    return is_quick_to_replay(context_.run) &&
           waiting.runtime_ns - waiting.most_useful_ns() >= waiting.runtime_ns / kLeastLossPart;
  }
};

}  // namespace

extern const TableKind kWaits{"waits", "mpi", "who waited for whom, and what that rank was doing",
                              make_builder<WaitsTable>};
extern const TableKind kCriticalPath{
    "critical_path", "mpi", "the work, on whichever rank or GPU, that set the run's length",
    make_builder<CriticalPathTable>};
extern const TableKind kEfficiency{"efficiency", "mpi",
                                   "load balance, communication and the use of threads",
                                   make_builder<EfficiencyTable>};
extern const TableKind kBriefEfficiency{"efficiency", "mpi", "",
                                        make_builder<BriefEfficiencyTable>};

}  // namespace hpcprof::report
