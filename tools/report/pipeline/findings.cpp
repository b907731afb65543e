// The table `findings`: what is worth fixing, by the time that it could gain.
#include <fmt/format.h>

#include <set>

#include "common/base/units.h"
#include "tools/report/domains/gpu/busy.h"
#include "tools/report/pipeline/hot_lines.h"
#include "tools/report/pipeline/registry.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {

namespace {

// A smaller gain is within what two runs of one program differ by.
constexpr uint64_t kLeastGainNs = 10 * kMillisecond, kLeastGainPercent = 5;

class Findings : public TableBuilder {
 public:
  explicit Findings(const ReportContext& context) : TableBuilder(context) {
    for (const Domain* domain : domains()) {
      for (FinderMaker* make : domain->finders) finders_.push_back(make(context));
    }
  }

  void ask(Needs& needs) const override {
    needs.ask<BusyDevices>();
    HotLines::ask(needs);
    for (const auto& finder : finders_) finder->ask(needs);
  }

  void add(const Profile& profile) override {
    const Process& process = *profile.process;
    const Interval time = profile.time.clip(process.life);
    for (const auto& finder : finders_) finder->add(profile);
    hot_lines_.add(profile);
    if (profile.lost_events() || profile.damage.torn) ++damaged_;
    if (untraced_.empty()) untraced_ = profile.untraced_mpi;
    has_samples_ |= profile.samples > 0;
    if (unsampled_.empty()) unsampled_ = process.unavailable("cpu");
    add_unknown_states(profile);
    uint64_t own_ns = observed_ns(process, time);
    for (const auto& [device, busy] : profile.get<BusyDevices>().devices) {
      kernels_ns_ = std::max(kernels_ns_, busy.computing_ns);
      add_to(own_ns, busy.measured_ns);
    }
    longest_ns_ = std::max(longest_ns_, own_ns);
  }

  bool needs_waits() const override { return context_.run.ranks > 1; }
  void use(const Waiting& waiting) override { waiting_ = &waiting; }
  void use_predictor(Predictor& predictor) override {
    if (needs_waits()) predictor_ = &predictor;
  }

  Table finish() override {
    // The ranks are compared only up to a torn file's end, but totals cover the others' whole time.
    const bool is_whole = waiting_->runtime_ns > 0 && damaged_ == 0;
    const uint64_t runtime_ns =
        is_whole ? saturating_add(waiting_->runtime_ns, uncompared_ns()) : longest_ns_;
    // Another tool's trace is often a few steps, which stand for a long run.
    const uint64_t least_ns =
        std::max(is_imported() ? 1 : kLeastGainNs, scaled_by(runtime_ns, kLeastGainPercent, 100));
    const Evidence evidence{*waiting_, runtime_ns, least_ns, predictor_};
    std::vector<Finding> findings;
    for (const auto& finder : finders_) {
      const size_t first = findings.size();
      finder->find(evidence, findings);
      if (finder->changes_kernels() || kernels_ns_ == 0) continue;
      for (Finding& finding : std::span(findings).subspan(first))
        finding.gain_ns = std::min(finding.gain_ns, saturating_sub(runtime_ns, kernels_ns_));
    }
    std::ranges::stable_sort(findings, std::greater(), [](const Finding& finding) {
      return std::pair(finding.is_fatal, finding.gain_ns);
    });

    Table table;
    table.title = fmt::format("Findings (% of the run's {})", time_text(evidence.runtime_ns));
    table.columns = {{"kind", Kind::kText, "kind"},       {"gain_ns", Kind::kTime, "could gain"},
                     {"gain_share", Kind::kShare, "%"},   {"location", Kind::kLocation, "where"},
                     {"message", Kind::kText, "finding"}, {"name", Kind::kFunction, ""},
                     {"module", Kind::kText, ""},         {"hot_line", Kind::kLocation, ""},
                     {"ranks", Kind::kRanks, ""},         {"causing_rank", Kind::kId, ""},
                     {"begin_ns", Kind::kTime, ""},       {"end_ns", Kind::kTime, ""}};
    Interval standstill{0, 0};
    bool is_overruled = false;
    for (const Finding& finding : findings) {
      const uint64_t gain_ns = std::min(finding.gain_ns, evidence.runtime_ns);
      if (!finding.is_fatal && gain_ns < least_ns) continue;
      if (finding.standstill.length() > standstill.length()) standstill = finding.standstill;
      if (!finding.is_fatal && standstill.length() >= least_ns) {
        is_overruled = true;
        continue;
      }
      table.rows.push_back({finding.kind, finding.is_fatal ? Cell() : gain_ns,
                            finding.is_fatal ? Cell() : share_of(gain_ns, evidence.runtime_ns),
                            finding.location, finding.message});
      append_lead(table.rows.back(), finding);
    }
    table.notes = waiting_->notes;
    if (context_.run.ranks > 1 && waiting_->ranks.empty() && waiting_->unavailable.empty()) {
      table.notes.emplace_back(
          "`findings` does not compare the ranks: their MPI calls were not traced");
    }
    if (!waiting_->left_out.empty()) table.notes.push_back(waiting_->left_out);
    for (const std::string& why : {waiting_->unavailable, waiting_->no_useful_time}) {
      if (!why.empty()) table.notes.push_back("`findings` does not compare the ranks: " + why);
    }
    table.advice = verdict(!table.rows.empty(), least_ns);
    if (is_overruled) {
      table.advice +=
          fmt::format("{}For findings on the time before it stood still, give --to {}ms.",
                      table.advice.empty() ? "" : " ",
                      std::max<uint64_t>(standstill.begin_ns / kMillisecond, 1));
    }
    return table;
  }

 private:
  bool is_imported() const { return context_.run.processes.front().imported.has_value(); }

  // How long some rank of a killed job goes on after the first file has stopped, if that matters.
  // The ranks are not compared there, but samples and totals cover that time.
  uint64_t uncompared_ns() const {
    uint64_t most_ns = 0;
    bool is_cut = false;
    for (const Waiting::Rank& rank : waiting_->ranks) {
      const Process& process = context_.run.processes[rank.process];
      const Interval time = process.from_run_time(context_.selection.time).clip(process.life);
      is_cut |= process.is_cut();
      most_ns = std::max(most_ns, process.recorded_ns(time.clip({rank.region.end_ns, kUnbounded})));
    }
    return is_cut && most_ns > scaled_by(waiting_->runtime_ns, kLeastGainPercent, 100) ? most_ns
                                                                                       : 0;
  }

  void append_lead(Row& row, const Finding& finding) const {
    const Lead& lead = finding.lead;
    std::set<int32_t> ranks(lead.ranks.begin(), lead.ranks.end());
    if (lead.causing_rank) ranks.insert(*lead.causing_rank);
    const bool has_moment = lead.moment.length() > 0;
    row.insert(row.end(),
               {lead.function.name, lead.function.module, hot_lines_.of(finding, context_.symbols),
                ranks.empty() ? Cell() : Cell::Ranks(ranks.begin(), ranks.end()), lead.causing_rank,
                has_moment ? Cell(lead.moment.begin_ns) : Cell(),
                has_moment ? Cell(lead.moment.end_ns) : Cell()});
  }

  // The main thread's clocks may show time for which the samples have no stacks.
  void add_unknown_states(const Profile& profile) {
    const format::Coverage& coverage = profile.process->coverage;
    if (profile.samples == 0 || (context_.run.ranks > 0 && !profile.process->mpi)) return;
    const TimeSplit split = split_time(profile, format::kMainThread);
    if (!coverage.kernel)
      in_kernel_ = std::max(in_kernel_, {split.kernel_ns.value_or(0), coverage.why_no_kernel});
    if (!coverage.off_cpu)
      off_cpu_ = std::max(off_cpu_, {split.off_cpu_ns.value_or(0), coverage.why_no_off_cpu});
  }

  // What the findings could not cover, though a default recording that is whole lets them.
  std::vector<std::string> blind_spots(uint64_t least_ns) const {
    std::vector<std::string> spots;
    const auto add = [&](std::string_view what, const std::string& why) {
      if (!why.empty()) spots.push_back(fmt::format("{} ({})", what, why));
    };
    if (!waiting_->unavailable.empty() || !untraced_.empty()) {
      add("MPI's waits and balance", untraced_.empty() ? waiting_->unavailable : untraced_);
    } else if (context_.run.ranks > 1 && waiting_->ranks.empty() &&
               waiting_->no_useful_time.empty()) {
      add("the ranks' waits and balance", "their MPI calls were not traced");
    } else {
      add("the ranks' balance", waiting_->no_useful_time);
      add("some ranks' balance", waiting_->left_out);
      if (const uint64_t ns = uncompared_ns();
          ns > 0 && waiting_->no_useful_time.empty() && damaged_ == 0)
        add("the ranks' balance in the last " + time_text(ns), "some files stop earlier");
    }
    if (waiting_->unexplained_ns >= least_ns) {
      add(time_text(waiting_->unexplained_ns) + " in MPI calls", "their partners are not known");
    }
    if (waiting_->unexplained_nccl_ns >= least_ns) {
      add("waits in " + time_text(waiting_->unexplained_nccl_ns) + " of NCCL's kernels",
          "their partners are not known");
    }
    if (const Run& run = context_.run; run.ranks < static_cast<size_t>(run.world_size)) {
      add(counted(static_cast<size_t>(run.world_size) - run.ranks, "rank"), "no file");
    }
    if (in_kernel_.first >= least_ns)
      add(time_text(in_kernel_.first) + " in the kernel, whose cause is unknown",
          in_kernel_.second);
    if (off_cpu_.first >= least_ns)
      add(time_text(off_cpu_.first) + " off the CPU, whose cause is unknown", off_cpu_.second);
    if (damaged_ > 0)
      add("part of the time of " + counted(damaged_, "process"), "events were lost");
    if (!has_samples_)
      add("what the CPUs ran", unsampled_.empty() ? "no samples were taken" : unsampled_);
    for (const auto& finder : finders_) spots.push_back(finder->not_examined());
    std::erase(spots, "");
    return spots;
  }

  // An all-clear is given only for what was examined.
  std::string verdict(bool has_findings, uint64_t least_ns) const {
    const std::vector<std::string> spots = blind_spots(least_ns);
    std::vector<std::string> sentences, options;
    if (!spots.empty()) sentences.push_back("Not examined: " + joined(spots, "; ") + ".");
    if (has_findings) return joined(sentences, " ");
    sentences.emplace_back(spots.empty()
                               ? "Nothing was found that would gain 5% of the run."
                               : "In the rest, no change was seen that would gain 5% of the run.");
    for (const auto& finder : finders_) options.push_back(finder->needs_option());
    std::erase(options, "");
    if (!options.empty() && !is_imported())
      sentences.push_back("Not looked for: " + joined(options, ", ") + ".");
    return joined(sentences, " ");
  }

  std::vector<std::unique_ptr<Finder>> finders_;
  HotLines hot_lines_;
  const Waiting nothing_{};
  const Waiting* waiting_ = &nothing_;
  Predictor* predictor_ = nullptr;
  uint64_t longest_ns_ = 0, damaged_ = 0;
  uint64_t kernels_ns_ = 0;  // The longest that one process computed on one GPU.
  bool has_samples_ = false;
  std::pair<uint64_t, std::string> in_kernel_, off_cpu_;  // The longest without stacks, and why.
  std::string untraced_, unsampled_;  // The reasons of the first processes that have one.
};

}  // namespace

extern const TableKind kFindings{"findings", "", "what is worth fixing, by the time it could gain",
                                 make_builder<Findings>};

}  // namespace hpcprof::report
