// The tables `mpi` and `mpi_sites`: the same totals, by MPI function and by calling line.
#include <fmt/format.h>

#include <map>
#include <tuple>

#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

class Mpi : public TableBuilder {
 public:
  explicit Mpi(const ReportContext& context, bool by_site = false)
      : TableBuilder(context), by_site_(by_site) {}

  void add(const Profile& profile) override {
    std::map<Key, CallTotals> own;
    const bool is_blind = !profile.process->unavailable(Role::kGpuApi).empty();
    for (uint32_t slot = 0; slot < profile.sites.size(); ++slot) {
      const format::Site& site = profile.definitions.sites.at(slot);
      if (profile.definitions.roles[slot] != Role::kCommunication) continue;
      if (profile.sites[slot].is_empty()) continue;
      Key key{context_.group_of(*profile.process), site.name, kUnknownCode, ""};
      if (by_site_ && slot != 0) {
        const SourceLocation& place = context_.symbols.place_of_site(profile.definitions, site.id);
        std::get<FunctionId>(key) = place.functions.back();
        std::get<std::string_view>(key) = place.line;
      }
      own[key].add(profile.sites[slot]);
      Entry& entry = entries_[key];
      entry.has_known_buffers |= site.buffers != format::BufferPlace::kUnseen;
      entry.has_blind_rank |= is_blind;
      if (site.buffers == format::BufferPlace::kDevice)
        add_to(entry.device_calls, profile.sites[slot].calls);
    }
    for (const auto& [key, totals] : own) {
      Entry& entry = entries_[key];
      entry.totals.add(totals);
      entry.spread.add(*profile.process, totals.total_ns);
      add_to(all_ns_, totals.total_ns);
    }
  }

  Table finish() override {
    Table table;
    table.title = fmt::format("MPI calls{} (% of {} in MPI calls)", by_site_ ? " by line" : "",
                              time_text(all_ns_));
    table.columns = {
        {"rank", Kind::kId, "rank"},          {"name", Kind::kText, "call"},
        {"calls", Kind::kCount, "calls"},     {"total_ns", Kind::kTime, "total"},
        {"share", Kind::kShare, "%"},         {"mean_ns", Kind::kTime, "mean"},
        {"min_ns", Kind::kTime, ""},          {"max_ns", Kind::kTime, by_site_ ? "" : "longest"},
        {"bytes_sent", Kind::kBytes, "sent"}, {"bytes_received", Kind::kBytes, "received"}};
    RankSpread::append_columns(table, context_.by_rank || by_site_);
    if (by_site_) {
      table.columns.insert(table.columns.end(), {{"function", Kind::kFunction, "caller"},
                                                 {"module", Kind::kText, ""},
                                                 {"location", Kind::kLocation, "where"}});
    }
    const bool any_on_device = std::ranges::any_of(
        entries_, [](const auto& entry) { return entry.second.device_calls > 0; });
    table.columns.push_back({"device_calls", Kind::kCount, any_on_device ? "on GPU" : ""});
    const bool any_estimated = std::ranges::any_of(
        entries_, [](const auto& entry) { return entry.second.totals.estimated_ns > 0; });
    table.columns.push_back({"estimated_ns", Kind::kTime, any_estimated ? "estimated" : ""});
    const auto ranks = RankSpread::ranks_in_a_row(context_, "mpi");
    for (const auto& [key, entry] : entries_) {
      const auto& [rank, name, caller, line] = key;
      const CallTotals& totals = entry.totals;
      const bool any = totals.calls > 0;
      table.rows.push_back(
          {rank, name, totals.calls, totals.total_ns, share_of(totals.total_ns, all_ns_),
           any ? Cell(totals.total_ns / totals.calls) : Cell(), any ? Cell(totals.min_ns) : Cell(),
           any ? Cell(totals.max_ns) : Cell(), totals.bytes_sent, totals.bytes_received});
      Row& row = table.rows.back();
      entry.spread.append_to(row, ranks);
      const Function& function = context_.symbols.function(caller);
      if (by_site_) row.insert(row.end(), {function.name, function.module, std::string(line)});
      row.push_back(entry.has_known_buffers && !entry.has_blind_rank ? Cell(entry.device_calls)
                                                                     : Cell());
      row.emplace_back(std::min(totals.estimated_ns, totals.total_ns));
    }
    table.keep_rank_column(context_.by_rank);
    table.sort_by("total_ns");
    return table;
  }

 private:
  // Rank, MPI function, calling function and line.
  using Key = std::tuple<std::optional<int32_t>, std::string, FunctionId, std::string_view>;

  struct Entry {
    CallTotals totals;
    RankSpread spread;
    uint64_t device_calls = 0;
    // A call before CUDA starts has its buffers on the host. A rank that does not trace CUDA is
    // blind.
    bool has_known_buffers = false, has_blind_rank = false;
  };

  const bool by_site_;
  std::map<Key, Entry> entries_;
  uint64_t all_ns_ = 0;
};

struct MpiSites : Mpi {
  explicit MpiSites(const ReportContext& context) : Mpi(context, true) {}
};

}  // namespace

extern const TableKind kMpiCalls{"mpi", "mpi", "calls, time and bytes by MPI function",
                                 make_builder<Mpi>};
extern const TableKind kMpiSites{"mpi_sites", "mpi", "the same, by calling line",
                                 make_builder<MpiSites>};

}  // namespace hpcprof::report
