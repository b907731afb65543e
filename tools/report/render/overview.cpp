#include "tools/report/render/overview.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tools/report/read/words.h"
#include "tools/report/render/escape.h"
#include "tools/report/render/overview_ranks.h"
#include "tools/report/render/run_list.h"
#include "tools/report/render/text.h"

namespace hpcprof::report {
namespace {

constexpr size_t kMostNotices = 12;

std::string describe_samples(const Subject& subject, const Table& health) {
  const uint64_t samples = health.sum("samples");
  if (samples == 0) return "";
  double complete = 0;
  std::set<std::string> samplers;
  for (const Row& row : health.rows) {
    complete += health.at(row, "complete_stacks").share() *
                static_cast<double>(health.at(row, "samples").count());
    const std::string& sampler = health.at(row, "sampler").text();
    if (sampler == "perf") samplers.insert("perf: user time only");
    if (sampler == "timer") samplers.insert("timer: user and kernel time");
  }
  std::set<uint64_t> rates;
  for (const Process& process : subject.run.processes) {
    const uint64_t period_ns = process.facts.period_ns;
    if (period_ns > 0) rates.insert((kSecond + period_ns / 2) / period_ns);
  }
  return fmt::format(
      "{}{}{}, {} of them with a whole stack", counted(samples, "sample"),
      rates.size() == 1 ? fmt::format(" at {} Hz", *rates.begin()) : "",
      samplers.empty() ? "" : " (" + joined({samplers.begin(), samplers.end()}, "; ") + ")",
      share_text(complete / static_cast<double>(samples)));
}

std::string describe_window(const Subject& subject) {
  const Process* longest = nullptr;
  uint64_t most_ns = 0;
  for (const Process& process : subject.run.processes) {
    if (!process.facts.windowed || !subject.selection.has(process)) continue;
    const uint64_t ns = process.recorded_ns(process.life);
    if (longest == nullptr || ns > most_ns) longest = &process;
    most_ns = std::max(most_ns, ns);
  }
  if (longest == nullptr) return "";
  if (longest->windows.empty()) return "Nothing was recorded: the window never opened";
  return fmt::format("Only {} was recorded: {} of {}, starting {} into the run",
                     longest->windows.size() == 1 ? "a window" : "part of it", time_text(most_ns),
                     longest->label(),
                     time_text(narrow(longest->windows.front().begin_ns - longest->origin_ns)));
}

std::string describe_selection(const Subject& subject) {
  std::vector<std::string> parts;
  if (!subject.selection.ranks.is_all()) {
    std::vector<int32_t> ranks;
    for (const Process& process : subject.run.processes) {
      if (subject.selection.has(process)) ranks.push_back(process.mpi->rank);
    }
    parts.push_back(numbered("rank", ranks));
  }
  const Interval time = subject.selection.time;
  if (time.begin_ns > 0) parts.push_back("from " + time_text(time.begin_ns));
  if (time.end_ns < kMost) parts.push_back("up to " + time_text(time.end_ns));
  return parts.empty() ? "" : "This report covers only " + joined(parts, ", ");
}

void write_run(const Subject& subject, const Table& health, const Style& style, Output& out) {
  const Run& run = subject.run;
  const Process& first = run.processes.front();
  write_heading(out, style, shortened(printable(command_of(run)), style.width));
  const size_t others = run.ranks > 0 ? run.processes.size() - run.ranks : 0;
  const std::string what = fmt::format("{}{} on {} for {}; {}", size_of(run),
                                       others > 0 ? " and " + counted(others, "other process") : "",
                                       hosts_of(run), time_text(run.wall_ns), ending_of(run));
  const std::string library = first.mpi ? first.mpi->library : "";
  std::string when = is_dated(run) ? "Started " + date_text(run.start_unix_ns) : "";
  if (first.identified && !library.empty())
    when += " with " + library.substr(0, library.find_first_of(",\n"));
  for (const std::string& line : {what, when, describe_samples(subject, health),
                                  describe_window(subject), describe_selection(subject)}) {
    if (!line.empty()) write_paragraph(out, style, "  ", line);
  }
}

// Writes the heading. False if there are no rows to follow it.
bool begin_section(const Table& table, std::string_view title, const std::string& base,
                   std::string_view if_empty, const Style& style, Output& out) {
  out.write("\n");
  write_heading(out, style, title, table.rows.empty() ? "" : base);
  if (!table.rows.empty()) return true;
  write_paragraph(out, style, "  ",
                  table.unavailable.empty() ? if_empty : "unavailable: " + table.unavailable);
  return false;
}

// Writes the first `top` rows that have some `weight`, and returns them.
Table write_top(const Table& table, const std::vector<Column>& columns, std::string_view weight,
                size_t top, const Style& style, Output& out) {
  std::vector<Grid::Heading> headings;
  headings.reserve(columns.size());
  for (const Column& column : columns)
    headings.push_back({std::string(column.heading), column.kind});
  Grid grid(std::move(headings));
  Table shown;
  shown.columns = table.columns;
  uint64_t rest = 0, rest_ns = 0;
  for (const Row& row : table.rows) {
    const uint64_t ns = table.at(row, weight).count();
    if (ns == 0 && weight == "self_ns") continue;
    if (top != 0 && shown.rows.size() == top) {
      ++rest;
      add_to(rest_ns, ns);
      continue;
    }
    std::vector<std::string> cells;
    cells.reserve(columns.size());
    for (const Column& column : columns) cells.push_back(cell_text(table, row, column.name));
    grid.add(cells);
    shown.rows.push_back(row);
  }
  grid.write(out, style, true);
  if (rest > 0) {
    out.write(fmt::format("  and {} more, with {}: -r {}\n", count_text(rest),
                          share_text(share_of(rest_ns, table.sum(weight)).share()), table.name));
  }
  return shown;
}

std::vector<Column> with_rank(const Subject& subject, std::vector<Column> columns) {
  if (subject.by_rank) columns.insert(columns.begin(), {"rank", Kind::kId, "rank"});
  return columns;
}

// Returns whether some function that it showed has no line.
bool write_functions(const Subject& subject, const Table& table, size_t top, const Style& style,
                     Output& out) {
  const std::string base =
      fmt::format("(% of {} of sampled CPU time, all threads)", time_text(table.sum("self_ns")));
  if (!begin_section(table, "Hottest functions", base,
                     "no samples were taken in the time that this report covers", style, out)) {
    return false;
  }
  const std::vector<Column> columns = with_rank(subject, {{"self_share", Kind::kShare, "self"},
                                                          {"self_ns", Kind::kTime, "time"},
                                                          {"total_share", Kind::kShare, "+callees"},
                                                          {"name", Kind::kFunction, "function"},
                                                          {"location", Kind::kLocation, "where"}});
  return lacks_lines(write_top(table, columns, "self_ns", top, style, out));
}

void write_mpi(const Subject& subject, const Table& table, size_t top, const Style& style,
               Output& out) {
  if (subject.run.ranks == 0 && table.rows.empty()) return;
  const std::string base =
      fmt::format("(% of {} in {}, all threads)", time_text(table.sum("total_ns")),
                  counted(table.sum("calls"), "finished call"));
  if (!begin_section(table, "MPI calls", base, "none", style, out)) return;
  std::vector<Column> columns = with_rank(subject, {{"share", Kind::kShare, "share"},
                                                    {"total_ns", Kind::kTime, "time"},
                                                    {"name", Kind::kText, "call"},
                                                    {"calls", Kind::kCount, "calls"},
                                                    {"mean_ns", Kind::kTime, "mean"},
                                                    {"bytes_sent", Kind::kBytes, "sent"},
                                                    {"bytes_received", Kind::kBytes, "received"}});
  if (subject.run.ranks > 1 && !subject.by_rank) {
    columns.insert(columns.end(), {{"min_rank_ns", Kind::kTime, "rank min"},
                                   {"max_rank_ns", Kind::kTime, "rank max"}});
  }
  write_top(table, columns, "total_ns", top, style, out);
}

void write_notices(const std::vector<std::string>& notices, const Style& style, Output& out) {
  if (notices.empty()) return;
  out.write("\n");
  write_heading(out, style, "Notices");
  for (size_t i = 0; i < std::min(notices.size(), kMostNotices); ++i) {
    write_paragraph(out, style, "  - ", notices[i]);
  }
  if (notices.size() > kMostNotices) {
    out.write(fmt::format("  and {} more: -r health\n", count_text(notices.size() - kMostNotices)));
  }
}

}  // namespace

std::vector<const TableKind*> overview_tables() {
  std::vector<const TableKind*> kinds;
  for (const char* name : {"health", "open_calls", "ranks", "functions", "mpi"}) {
    kinds.push_back(find_table_kind(name));
  }
  return kinds;
}

void write_overview(const Subject& subject, const Analysis& analysis, size_t top,
                    const Style& style, Output& out) {
  write_run(subject, analysis.table("health"), style, out);
  write_stops(analysis, style, out);
  write_time_split(subject, analysis.table("ranks"), style, out);
  const bool hint = write_functions(subject, analysis.table("functions"), top, style, out);
  if (hint) write_paragraph(out, style, "  ", kLinesHint);
  write_mpi(subject, analysis.table("mpi"), top, style, out);
  write_notices(analysis.notices, style, out);
  out.write(subject.run.ranks > 0
                ? "\nMore: -r call_tree, -r mpi_sites, -r messages, --export chrome -o trace.json\n"
                : "\nMore: -r call_tree, -r threads, --export chrome -o trace.json\n");
}

}  // namespace hpcprof::report
