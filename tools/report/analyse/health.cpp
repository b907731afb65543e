// The table `health`: each process, how it ended, and what it lost.
#include <iterator>

#include "base/losses.h"
#include "tools/report/analyse/remarks.h"
#include "tools/report/analyse/table_builder.h"

namespace hpcprof::report {
namespace {

std::string end_of(const Process& process) {
  if (process.is_cut()) return "cut";
  if (process.imported) return "";
  switch (process.status->state) {
    case format::State::kExit:
      return "exit";
    case format::State::kExec:
      return "exec";
    case format::State::kAbort:
      return "abort";
    default:
      return "";
  }
}

std::optional<int32_t> exit_code_of(const Process& process) {
  if (process.imported || process.is_cut()) return std::nullopt;
  if (process.status->state == format::State::kExec) return std::nullopt;
  return process.status->exit_code;
}

Cell dropped_by(const Process& process) {
  if (!process.status || process.imported) return {};
  uint64_t dropped = 0;
  for (size_t kind = 0; kind < std::size(kLosses); ++kind) {
    if (kLosses[kind].is_dropped) add_to(dropped, process.losses[kind]);
  }
  return dropped;
}

class Health : public TableBuilder {
 public:
  using TableBuilder::TableBuilder;

  void add(const Profile& profile) override {
    const Process& process = *profile.process;
    Cell::List notices;
    for (const Remark& remark : remarks_on(profile)) notices.push_back(remark.text());
    table_.rows.push_back(
        {process.rank(), process.pid(), process.facts.host, end_of(process), exit_code_of(process),
         process.identified ? Cell(profile.time.clip(process.life).length()) : Cell(),
         process.sampler, profile.if_sampled(profile.samples),
         share_of(profile.complete_samples, profile.samples), dropped_by(process),
         process.file_bytes, process.facts.command, process.path, std::move(notices)});
  }

  Table finish() override {
    table_.title = "Processes (complete: % of the process's samples with a whole stack)";
    table_.columns = {{"rank", Kind::kId, "rank"},
                      {"pid", Kind::kId, "pid"},
                      {"host", Kind::kText, "host"},
                      {"end", Kind::kText, "end"},
                      {"exit_code", Kind::kId, "code"},
                      {"wall_ns", Kind::kTime, "wall"},
                      {"sampler", Kind::kText, "sampler"},
                      {"samples", Kind::kCount, "samples"},
                      {"complete_stacks", Kind::kShare, "complete"},
                      {"dropped", Kind::kCount, "dropped"},
                      {"file_bytes", Kind::kBytes, "file"},
                      {"command", Kind::kText, "command"},
                      {"file", Kind::kText, ""},
                      {"notices", Kind::kList, "notices"}};
    return std::move(table_);
  }

 private:
  Table table_;
};

}  // namespace

extern const TableKind kHealth{"health", "", "each process: how it ended and what it lost",
                               make_builder<Health>};

}  // namespace hpcprof::report
