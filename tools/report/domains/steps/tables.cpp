// The tables `steps` and `step_summary`.
#include <fmt/format.h>

#include "tools/report/domains/steps/sequence.h"
#include "tools/report/domains/steps/steps.h"
#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace stepping {
namespace {

struct MpiByStep {
  std::vector<uint64_t> ns;  // Of the main thread; kUnbounded where it is not known.

  void serialize(auto& archive) { archive(ns); }
};

class MpiByStepSink final : public DomainSink<MpiByStep> {
 public:
  // `argument` has the steps, since the run's start.
  MpiByStepSink(Profile& profile, const Symbols& symbols, const std::string& argument)
      : DomainSink(profile, symbols) {
    if (!process_.unavailable(Role::kCommunication).empty() || !process_.mpi) return;
    from_bytes(argument, spans_);
    for (Interval& span : spans_) span = process_.from_run_time(span);
    result_.ns.resize(spans_.size());
  }

  Needs needs() const override {
    return spans_.empty() ? Needs{} : Needs{.roles = {Role::kCommunication}};
  }

  using DomainSink::add;

  void add(const Slice& call) override {
    if (call.thread != format::kMainThread) return;
    for (size_t i = first_after(call.span.begin_ns); reaches(call.span, i); ++i)
      add_to(result_.ns[i], spans_[i].clip(call.span).length());
    latest_ns_ = call.span.end_ns;
  }

  // A run of polls is even. When other unlisted calls were made is not known.
  void add(const Total& total) override {
    if (total.thread != format::kMainThread) return;
    const uint64_t ns = saturating_add(total.total_ns, total.idle_ns);
    for (size_t i = first_after(total.span.begin_ns); reaches(total.span, i); ++i) {
      add_to(result_.ns[i], spans_[i].holds(total.span) ? ns
                            : total.is_polling ? scaled_by(ns, spans_[i].clip(total.span).length(),
                                                           total.span.length())
                                               : kUnbounded);
    }
  }

  void add(const Gap& gap) override {
    if (gap.kind == Gap::Kind::kLostEvents) lost_ns_ = std::min(lost_ns_, latest_ns_);
  }

  void finish() override {
    const uint64_t end_ns =
        std::min(lost_ns_, process_.is_cut() ? process_.life.end_ns : kUnbounded);
    for (size_t i = 0; i < spans_.size(); ++i) {
      const Interval span = spans_[i];
      if (span.end_ns > end_ns || !profile_.untraced_mpi.empty() ||
          (process_.facts.windowed && process_.recorded_ns(span) < span.length()))
        result_.ns[i] = kUnbounded;
    }
  }

 private:
  // The first step that ends later. Calls come in order, so it is mostly the same as last time.
  size_t first_after(uint64_t time_ns) {
    if ((next_ > 0 && spans_[next_ - 1].end_ns > time_ns) ||
        (next_ < spans_.size() && spans_[next_].end_ns <= time_ns)) {
      next_ = static_cast<size_t>(std::ranges::upper_bound(spans_, time_ns, {}, &Interval::end_ns) -
                                  spans_.begin());
    }
    return next_;
  }
  bool reaches(Interval span, size_t i) const {
    return i < spans_.size() && spans_[i].begin_ns < span.end_ns;
  }

  std::vector<Interval> spans_;
  size_t next_ = 0;
  uint64_t latest_ns_ = 0, lost_ns_ = kUnbounded;
};

size_t loop_of(const Steps& steps, size_t step) {
  const auto next = std::ranges::upper_bound(steps.loops, step, {}, &StepLoop::first);
  return static_cast<size_t>(next - steps.loops.begin()) - 1;
}

class StepsTable : public TableBuilder {
 public:
  explicit StepsTable(const ReportContext& context)
      : TableBuilder(context),
        steps_(StepSearch(context).steps()),
        numbers_(steps_.within(context.selection.time)) {}

  void ask(Needs& needs) const override {
    const auto spans = std::span(steps_.spans).subspan(numbers_.begin, numbers_.size());
    needs.ask<MpiByStep>(to_bytes(std::vector(spans.begin(), spans.end())));
  }

  void add(const Profile& profile) override {
    const std::optional<int32_t> rank = profile.process->rank();
    if (!rank) return;
    if (groups_.empty() || context_.by_rank)
      groups_.push_back({context_.group_of(*profile.process), std::vector<Use>(numbers_.size())});
    Group& group = groups_.back();
    const std::vector<uint64_t>& own = profile.get<MpiByStep>().ns;
    ++group.ranks;
    for (size_t i = 0; i < group.steps.size(); ++i) {
      Use& use = group.steps[i];
      const uint64_t ns = i < own.size() ? own[i] : kUnbounded;
      add_to(use.mpi_ns, ns);
      if (ns < use.least_mpi_ns) use = {use.mpi_ns, ns, *rank};
    }
  }

  Table finish() override {
    constexpr size_t kHeldRows = 1 << 16;
    Table table;
    table.title = "Time steps (MPI: the mean of a rank; slowest: the rank with the most work)";
    table.columns = {{"rank", Kind::kId, "rank"},
                     {"step", Kind::kId, "step"},
                     {"start_ns", Kind::kTime, "start"},
                     {"wall_ns", Kind::kTime, "time"},
                     {"mpi_ns", Kind::kTime, "MPI"},
                     {"slowest_rank", Kind::kId, "slowest"},
                     {"slowest_ns", Kind::kTime, "its work"},
                     {"loop", Kind::kId, steps_.loops.size() > 1 ? "loop" : ""}};
    table.keep_rank_column(context_.by_rank);
    table.unavailable = steps_.unavailable;
    if (!table.unavailable.empty())
      table.notes.push_back("`steps` is unavailable: " + table.unavailable);
    if (!steps_.note.empty()) table.notes.push_back("of the time steps, " + steps_.note);
    if (groups_.empty()) groups_.emplace_back();
    const size_t count = groups_.size() * numbers_.size();
    const auto make = [groups = std::make_shared<std::vector<Group>>(std::move(groups_)),
                       steps = context_.steps, numbers = numbers_,
                       by_rank = context_.by_rank](size_t most, const TakeRow& take) {
      for (const Group& group : *groups) {
        for (size_t i = 0; i < numbers.size() && most > 0; ++i, --most) {
          Row row = row_of(*steps, numbers.begin + i, group, i);
          if (by_rank) row.insert(row.begin(), group.rank);
          take(row);
        }
      }
    };
    make(kHeldRows, [&](const Row& row) { table.rows.push_back(row); });
    table.left_out = count - table.rows.size();
    if (table.left_out > 0 && context_.may_show_all_rows) table.make_rows = make;
    return table;
  }

 private:
  struct Use {
    uint64_t mpi_ns = 0, least_mpi_ns = kUnbounded;  // The sum is kUnbounded if one is not known.
    int32_t slowest = 0;
  };

  struct Group {
    std::optional<int32_t> rank;
    std::vector<Use> steps;
    uint64_t ranks = 0;
  };

  static Row row_of(const Steps& steps, size_t step, const Group& group, size_t index) {
    const Interval span = steps.spans[step];
    Row row{step, span.begin_ns, span.length()};
    if (group.ranks > 0 && group.steps[index].mpi_ns != kUnbounded) {
      const Use& use = group.steps[index];
      row.insert(row.end(), {std::min(use.mpi_ns / group.ranks, span.length()), use.slowest,
                             saturating_sub(span.length(), use.least_mpi_ns)});
    } else {
      row.resize(row.size() + 3);
    }
    row.emplace_back(loop_of(steps, step));
    return row;
  }

  const Steps& steps_;
  const Steps::Numbers numbers_;
  std::vector<Group> groups_;
};

class StepSummary : public TableBuilder {
 public:
  explicit StepSummary(const ReportContext& context) : TableBuilder(context), search_(context) {}

  void ask(Needs& needs) const override { search_.ask(needs); }
  void add(const Profile& profile) override { search_.add(profile); }

  Table finish() override {
    const Steps& steps = search_.steps();
    Table table;
    table.title = "Loops of time steps";
    table.columns = {{"loop", Kind::kId, "loop"},         {"first_step", Kind::kId, "from"},
                     {"steps", Kind::kCount, "steps"},    {"start_ns", Kind::kTime, "start"},
                     {"total_ns", Kind::kTime, "total"},  {"median_ns", Kind::kTime, "median"},
                     {"p10_ns", Kind::kTime, "10%"},      {"p90_ns", Kind::kTime, "90%"},
                     {"max_ns", Kind::kTime, "max"},      {"max_step", Kind::kId, "at"},
                     {"marker", Kind::kText, "found by"}, {"occasional", Kind::kText, ""}};
    table.unavailable = steps.unavailable;
    if (!steps.note.empty()) table.notes.push_back("of the time steps, " + steps.note);
    for (size_t number = 0; number < steps.loops.size(); ++number) {
      const StepLoop& loop = steps.loops[number];
      const Steps::Numbers numbers = steps.within(context_.selection.time, loop);
      if (numbers.size() == 0) continue;
      std::vector<uint64_t> lengths(numbers.size());
      uint64_t total_ns = 0;
      for (size_t i = 0; i < lengths.size(); ++i)
        add_to(total_ns, lengths[i] = steps.spans[numbers.begin + i].length());
      const auto longest = std::ranges::max_element(lengths);
      table.rows.push_back({number, numbers.begin, numbers.size(),
                            steps.spans[numbers.begin].begin_ns, total_ns, median(lengths),
                            quantile(lengths, 0.1), quantile(lengths, 0.9), *longest,
                            numbers.begin + static_cast<size_t>(longest - lengths.begin()),
                            loop.marker, loop.occasional});
    }
    return table;
  }

 private:
  StepSearch search_;
};

}  // namespace
}  // namespace stepping

extern const SinkKind kMpiByStepSink = sink_kind<stepping::MpiByStepSink>();
extern const TableKind kStepsTable{"steps", "",
                                   "each time step, with its MPI time and slowest rank",
                                   make_builder<stepping::StepsTable>};
extern const TableKind kStepSummary{"step_summary", "", "the typical time step and its spread",
                                    make_builder<stepping::StepSummary>};

}  // namespace hpcprof::report
