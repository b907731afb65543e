// The table `mpi_paths`. Walked calls count for their own path. A site's other calls are shared out
// among its paths by what the walked ones stand for, so the rows of a site add up to its exact
// totals.
#include <fmt/format.h>

#include <map>

#include "tools/report/domains/mpi/path_totals.h"
#include "tools/report/symbols/callers.h"
#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

class PathSink final : public DomainSink<PathTotals> {
 public:
  PathSink(Profile& profile, const Symbols& symbols) : DomainSink(profile, symbols) {
    result_.by_slot.resize(definitions_.paths.slots());
  }

  Needs needs() const override { return {.measurements = true}; }

  void add(const Measurement& measurement) override {
    const auto* const total = measurement.record.as<format::PathTotal>();
    if (total == nullptr) return;
    const Interval span{total->begin_ns, total->end_ns};
    if (!profile_.time.touches(span)) return;
    PathTotals::Path& path = result_.by_slot[definitions_.paths.slot_of(total->path)];
    add_to(path.other_millicalls, total->other_millicalls);
    add_to(path.other_ns, total->other_ns);
    if (!total->is_listed && !profile_.time.holds(span)) return;
    add_to(path.calls, total->calls);
    add_to(path.total_ns, total->is_listed ? profile_.time.clip(span).length() : total->total_ns);
  }
};

// Hands out a whole number in parts that add up to it.
class Apportioner {
 public:
  Apportioner(uint64_t amount, uint64_t weight) : amount_(amount), weight_(weight) {}

  uint64_t take(uint64_t weight) {
    const uint64_t part = std::min(amount_, scaled_by(amount_, weight, weight_));
    amount_ -= part;
    weight_ = saturating_sub(weight_, weight);
    return part;
  }

 private:
  uint64_t amount_, weight_;
};

class MpiPaths : public TableBuilder {
 public:
  using TableBuilder::TableBuilder;

  void ask(Needs& needs) const override { needs.ask<PathTotals>(); }
  bool needs_waits() const override { return true; }
  void use(const Waiting& waiting) override { waiting_ = &waiting; }

  std::string lacks(const Profile& profile) const override {
    if (profile.definitions.paths.slots() > 1) return "";
    for (uint32_t slot = 0; slot < profile.sites.size(); ++slot) {
      if (profile.definitions.roles[slot] == Role::kCommunication &&
          profile.sites[slot].calls > 0) {
        return "this profile has only the line of each call, which `mpi_sites` shows; record again";
      }
    }
    return "";
  }

  void add(const Profile& profile) override {
    const Definitions& definitions = profile.definitions;
    if (definitions.paths.slots() == 1) return;
    std::vector<std::vector<uint32_t>> paths_of(definitions.sites.slots());
    for (uint32_t slot = 1; slot < definitions.paths.slots(); ++slot) {
      paths_of[definitions.sites.slot_of(definitions.paths.at(slot).site)].push_back(slot);
    }
    for (uint32_t slot = 0; slot < profile.sites.size(); ++slot) {
      if (definitions.roles[slot] != Role::kCommunication) continue;
      if (profile.sites[slot].calls > 0) add_site(profile, slot, paths_of[slot]);
    }
  }

  Table finish() override {
    const bool has_waits = waiting_->unavailable.empty() && !waiting_->ranks.empty();
    for (const Waiting::Rank& rank : waiting_->ranks) add_waits(rank);
    uint64_t all_ns = 0, estimated_ns = 0;
    for (const auto& [key, entry] : entries_) add_to(all_ns, entry.total_ns);
    Table table;
    table.title = fmt::format("MPI calls by call path (% of {} in MPI calls)", time_text(all_ns));
    table.columns = {{"rank", Kind::kId, "rank"},
                     {"name", Kind::kText, "call"},
                     {"calls", Kind::kCount, "calls"},
                     {"total_ns", Kind::kTime, "total"},
                     {"share", Kind::kShare, "%"},
                     {"wait_ns", Kind::kTime, "waited"},
                     {"estimated_calls", Kind::kCount, "estimated calls"},
                     {"estimated_ns", Kind::kTime, "estimated time"},
                     {"path", Kind::kList, "path"}};
    for (const auto& [key, entry] : entries_) {
      const auto& [rank, name, path] = key;
      if (entry.calls == 0 && entry.total_ns == 0) continue;
      table.rows.push_back({rank, name, entry.calls, entry.total_ns,
                            share_of(entry.total_ns, all_ns),
                            has_waits ? Cell(entry.wait_ns) : Cell(), entry.estimated_calls,
                            entry.estimated_ns, path_text(path, context_.symbols)});
      add_to(estimated_ns, entry.estimated_ns);
    }
    if (estimated_ns > 0) {
      table.advice = fmt::format(
          "Short calls were sampled, so the paths of {} of this time are estimates. The totals of "
          "each line are exact.",
          time_text(estimated_ns));
    }
    if (has_waits && waiting_->thinning.since_ns > 0) table.notes = waiting_->notes;
    table.keep_rank_column(context_.by_rank);
    table.sort_by("total_ns");
    return table;
  }

 private:
  struct Entry {
    uint64_t calls = 0, total_ns = 0, wait_ns = 0, estimated_calls = 0, estimated_ns = 0;
  };

  // A row's claim on the waits of an origin.
  struct Claim {
    Entry* entry;
    uint64_t weight;
  };

  void add_site(const Profile& profile, uint32_t slot, const std::vector<uint32_t>& paths) {
    const Definitions& definitions = profile.definitions;
    const format::Site& site = definitions.sites.at(slot);
    auto& claims = claims_[profile.process];
    uint64_t calls = profile.sites[slot].calls, ns = profile.sites[slot].total_ns;
    const auto count = [&](uint32_t frame, uint64_t more_calls, uint64_t more_ns) -> Entry& {
      Entry& entry = entries_[{context_.group_of(*profile.process), site.name,
                               path_to_site(definitions, context_.symbols, site, frame)}];
      add_to(entry.calls, std::min(more_calls, calls));
      add_to(entry.total_ns, std::min(more_ns, ns));
      calls = saturating_sub(calls, more_calls);
      ns = saturating_sub(ns, more_ns);
      return entry;
    };
    // A call that never returned was not walked, but its thread's last stack may be in it.
    for (const format::OpenCall& open : profile.open_calls) {
      if (open.site != site.id || open.polling) continue;
      const Process& process = *profile.process;
      const uint64_t open_ns =
          process.recorded_ns(profile.time.clip({open.begin_ns, process.status->time_ns}));
      const auto last = process.last_stacks.find(open.thread);
      if (open_ns == 0) continue;
      claims[slot].push_back(
          {&count(last != process.last_stacks.end() ? last->second.frame : format::kCutRoot, 1,
                  open_ns),
           open_ns});
    }
    std::vector<std::pair<Entry*, PathTotals::Path>> sampled;
    PathTotals::Path all;
    for (const uint32_t path : paths) {
      PathTotals::Path totals = profile.get<PathTotals>().by_slot[path];
      Entry& entry = count(definitions.paths.at(path).frame, totals.calls, totals.total_ns);
      claims[origin_of(definitions, slot, path)].push_back({&entry, 1});
      if (totals.other_millicalls == 0) continue;
      totals.other_ns =
          std::max<uint64_t>(totals.other_ns, 1);  // A coarse clock may give them no time.
      add_to(all.other_millicalls, totals.other_millicalls);
      add_to(all.other_ns, totals.other_ns);
      sampled.emplace_back(&entry, totals);
    }
    if (sampled.empty()) {
      const uint64_t weight = ns;
      return claims[slot].push_back({&count(format::kCutRoot, calls, ns), weight});
    }
    Apportioner other_calls(calls, all.other_millicalls), other_ns(ns, all.other_ns);
    for (const auto& [entry, totals] : sampled) {
      const uint64_t more_calls = other_calls.take(totals.other_millicalls),
                     more_ns = other_ns.take(totals.other_ns);
      for (uint64_t* sum : {&entry->calls, &entry->estimated_calls}) add_to(*sum, more_calls);
      for (uint64_t* sum : {&entry->total_ns, &entry->estimated_ns}) add_to(*sum, more_ns);
      claims[slot].push_back({entry, more_ns});
    }
  }

  void add_waits(const Waiting::Rank& rank) {
    auto& claims = claims_[&context_.run.processes[rank.process]];
    for (const auto& [origin, ns] : rank.waited_ns) {
      uint64_t weight = 0;
      for (const Claim& claim : claims[origin]) add_to(weight, claim.weight);
      Apportioner waited(ns, weight);
      for (const Claim& claim : claims[origin])
        add_to(claim.entry->wait_ns, waited.take(claim.weight));
    }
  }

  std::map<std::tuple<std::optional<int32_t>, std::string, CallPath>, Entry> entries_;
  std::map<const Process*, std::map<uint32_t, std::vector<Claim>>> claims_;  // By origin.
  const Waiting* waiting_ = nullptr;
};

}  // namespace

extern const TableKind kMpiPaths{"mpi_paths", "mpi", "the same, by call path, with the waits",
                                 make_builder<MpiPaths>};
extern const SinkKind kPathSink = sink_kind<PathSink>();

}  // namespace hpcprof::report
