#include "tools/report/analyse/analysis.h"

#include <fmt/core.h>

#include <stdexcept>

#include "tools/report/analyse/remarks.h"
#include "tools/report/read/parallel.h"
#include "tools/report/read/words.h"

namespace hpcprof::report {

extern const TableKind kHealth, kRanks, kThreads, kFunctions, kCallTree, kMpi, kMpiSites, kMessages,
    kOpenCalls;

namespace {

constexpr const TableKind* kTables[] = {&kHealth, &kRanks,    &kThreads,  &kFunctions, &kCallTree,
                                        &kMpi,    &kMpiSites, &kMessages, &kOpenCalls};

// Says where a table's source was not measured, so that no one takes its rows for the whole.
void check_source(const Subject& subject, std::string_view source, Table& table,
                  std::vector<std::string>& notices) {
  size_t all = 0, lacking = 0;
  std::string reason;
  for (const Process& process : subject.run.processes) {
    if (!subject.selection.has(process)) continue;
    if (source == "mpi" && subject.run.ranks > 0 && !process.mpi) continue;
    ++all;
    std::string why = process.unavailable(source);
    if (!why.empty() && lacking++ == 0) reason = std::move(why);
  }
  if (lacking == 0) return;
  if (lacking == all && table.rows.empty()) {
    table.unavailable = reason;
    notices.push_back(fmt::format("`{}` is unavailable: {}", table.name, reason));
  } else {
    notices.push_back(fmt::format("`{}` lacks {} of {}: {}", table.name, count_text(lacking),
                                  counted(all, "process"), reason));
  }
}

}  // namespace

std::span<const TableKind* const> table_kinds() { return kTables; }

const TableKind* find_table_kind(std::string_view name) {
  for (const TableKind* kind : kTables) {
    if (kind->name == name) return kind;
  }
  return nullptr;
}

const Table& Analysis::table(std::string_view name) const {
  for (const Table& candidate : tables) {
    if (candidate.name == name) return candidate;
  }
  throw std::logic_error("the analysis lacks " + std::string(name));
}

std::vector<std::string> notices_on(const Subject& subject) {
  std::vector<std::string> notices = subject.run.notices;
  if (const uint64_t from = subject.selection.time.begin_ns; from > subject.run.wall_ns) {
    notices.push_back(fmt::format("--from {} is past the run's end at {}", time_text(from),
                                  time_text(subject.run.wall_ns)));
  }
  notices.insert(notices.end(), subject.symbols.notices().begin(), subject.symbols.notices().end());
  return notices;
}

Analysis analyse(const Subject& subject, std::span<const TableKind* const> kinds,
                 Progress& progress) {
  std::vector<std::unique_ptr<TableBuilder>> builders;
  bool other_ranks = false;
  for (const TableKind* kind : kinds) {
    other_ranks |= builders.emplace_back(kind->make(subject))->needs_other_ranks();
  }
  std::vector<const Process*> processes;
  uint64_t bytes = 0;
  for (const Process& process : subject.run.processes) {
    if (!subject.selection.has(process) && !(other_ranks && process.mpi)) continue;
    processes.push_back(&process);
    bytes += process.file_bytes;
  }

  RemarkMerger remarks;
  progress.begin("reading events", bytes);
  reduce_in_order(
      processes.size(),
      [&](size_t i) { return reduce(*processes[i], subject.symbols, subject.selection, progress); },
      [&](size_t i, const Profile& profile) {
        if (subject.selection.has(*processes[i])) {
          remarks.add(*processes[i], remarks_on(profile));
          for (const auto& builder : builders) builder->add(profile);
        } else {
          for (const auto& builder : builders) builder->add_other_rank(profile);
        }
      });
  progress.end();

  Analysis analysis{{}, notices_on(subject)};
  for (std::string& line : remarks.lines()) analysis.notices.push_back(std::move(line));
  for (size_t i = 0; i < kinds.size(); ++i) {
    Table& table = analysis.tables.emplace_back(builders[i]->finish());
    table.name = kinds[i]->name;
    if (!kinds[i]->source.empty()) check_source(subject, kinds[i]->source, table, analysis.notices);
  }
  return analysis;
}

}  // namespace hpcprof::report
