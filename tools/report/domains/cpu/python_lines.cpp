// The table `python_lines`: sampled CPU time by the innermost Python line.
#include <fmt/format.h>

#include <map>

#include "tools/report/domains/cpu/line_times.h"
#include "tools/report/table/table_builder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

// Who a stack's time belongs to.
struct PythonOwner {
  const SourceLocation* line = nullptr;  // The innermost Python frame's.
  enum class Layer { kInterpreter, kNative, kMpi } layer = Layer::kInterpreter;
};

class PythonLines : public TableBuilder {
 public:
  using TableBuilder::TableBuilder;

  void add(const Profile& profile) override {
    const Process& process = *profile.process;
    for (const auto& [node, totals] : profile.self) add_to(all_ns_, totals.ns);
    if (!process.has_python) return;
    std::map<std::string_view, Totals> own;
    for (const auto& [slot, sampled] : profile.by_frame) {
      const uint32_t frame = profile.definitions.frames.id_at(slot);
      if (slot == 0 || sampled.ns == 0) continue;
      const PythonOwner owner = owner_of(profile.definitions, frame);
      if (owner.line == nullptr) continue;
      own[owner.line->line].add(owner.layer, sampled.ns);
    }
    const LineTimes times = line_times(profile.definitions, profile.by_frame, context_.symbols);
    for (const auto& [location, time] : times.lines) {
      if (!context_.symbols.function(time.function).is_python || time.total.ns == 0) continue;
      const Totals& totals = own[location];
      Entry& entry = entries_[{context_.group_of(process), location}];
      entry.function = time.function;
      add_to(entry.total_ns, time.total.ns);
      add_to(entry.totals.self_ns, totals.self_ns);
      add_to(entry.totals.native_ns, totals.native_ns);
      add_to(entry.totals.mpi_ns, totals.mpi_ns);
      entry.spread.add(process, totals.self_ns);
    }
  }

  std::string lacks(const Profile& profile) const override {
    const auto& notices = profile.process->notices;
    const auto notice = std::ranges::find(notices, "python", &format::Notice::unavailable);
    return notice != notices.end() ? notice->text : "";
  }

  Table finish() override {
    Table table;
    table.title = fmt::format(
        "Python lines (% of {} of sampled CPU time; self includes native code but not MPI)",
        time_text(all_ns_));
    table.columns = {{"rank", Kind::kId, "rank"},
                     {"location", Kind::kLocation, "line"},
                     {"name", Kind::kFunction, "function"},
                     {"self_ns", Kind::kTime, "self"},
                     {"self_share", Kind::kShare, "% self"},
                     {"native_ns", Kind::kTime, "native"},
                     {"mpi_ns", Kind::kTime, "in MPI"},
                     {"total_ns", Kind::kTime, "total"},
                     {"total_share", Kind::kShare, "% total"}};
    RankSpread::append_columns(table, true);
    const auto ranks = RankSpread::ranks_in_a_row(context_, "cpu");
    for (const auto& [key, entry] : entries_) {
      const Totals& totals = entry.totals;
      table.rows.push_back({key.first, key.second, context_.symbols.function(entry.function).name,
                            totals.self_ns, share_of(totals.self_ns, all_ns_), totals.native_ns,
                            totals.mpi_ns, entry.total_ns, share_of(entry.total_ns, all_ns_)});
      entry.spread.append_to(table.rows.back(), ranks);
    }
    table.keep_rank_column(context_.by_rank);
    table.sort_by("self_ns", "total_ns");
    return table;
  }

 private:
  using Layer = PythonOwner::Layer;

  struct Totals {
    uint64_t self_ns = 0, native_ns = 0, mpi_ns = 0;

    void add(Layer layer, uint64_t ns) {
      add_to(layer == Layer::kMpi ? mpi_ns : self_ns, ns);
      if (layer == Layer::kNative) add_to(native_ns, ns);
    }
  };

  struct Entry {
    FunctionId function = 0;
    Totals totals;
    uint64_t total_ns = 0;
    RankSpread spread;
  };

  PythonOwner owner_of(const Definitions& definitions, uint32_t id) const {
    PythonOwner owner;
    for (uint32_t depth = 0; depth < kMaxStackDepth && definitions.is_frame(id); ++depth) {
      const format::Frame& frame = definitions.frames[id];
      const SourceLocation& place =
          context_.symbols.place(definitions, frame.module, frame.address);
      const Function& function = context_.symbols.function(place.functions.front());
      if (function.is_python) return {&place, owner.layer};
      owner.layer = std::max(owner.layer, function.is_mpi() ? Layer::kMpi : Layer::kNative);
      id = definitions.caller_of(id);
    }
    return owner;
  }

  std::map<std::pair<std::optional<int32_t>, std::string>, Entry> entries_;
  uint64_t all_ns_ = 0;
};

}  // namespace

extern const TableKind kPythonLines{"python_lines", "cpu", "CPU time by line of Python",
                                    make_builder<PythonLines>};

}  // namespace hpcprof::report
