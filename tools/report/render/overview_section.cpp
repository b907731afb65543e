#include "tools/report/render/overview_section.h"

#include <fmt/core.h>

#include "tools/report/read/words.h"
#include "tools/report/render/text.h"

namespace hpcprof::report {

bool begin_section(const Table& table, std::string_view title, const std::string& base,
                   std::string_view if_empty, const Style& style, Output& out) {
  out.write("\n");
  write_heading(out, style, title, table.rows.empty() ? "" : base);
  if (!table.rows.empty()) return true;
  write_paragraph(out, style, "  ",
                  table.unavailable.empty() ? if_empty : "unavailable: " + table.unavailable);
  return false;
}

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
    const uint64_t ns = weight.empty() ? 0 : table.at(row, weight).count();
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
  if (rest > 0 && (weight.empty() || table.sum(weight) == 0)) {
    out.write(fmt::format("  and {} more: -r {}\n", count_text(rest), table.name));
  } else if (rest > 0) {
    out.write(fmt::format("  and {} more, with {}: -r {}\n", count_text(rest),
                          share_text(share_of(rest_ns, table.sum(weight)).share()), table.name));
  }
  return shown;
}

std::vector<Column> with_rank(const Subject& subject, std::vector<Column> columns) {
  if (subject.by_rank) columns.insert(columns.begin(), {"rank", Kind::kId, "rank"});
  return columns;
}

std::vector<Column> with_spread(const Subject& subject, std::vector<Column> columns) {
  if (subject.run.ranks > 1 && !subject.by_rank) {
    columns.insert(columns.end(), {{"min_rank_ns", Kind::kTime, "rank min"},
                                   {"max_rank_ns", Kind::kTime, "rank max"}});
  }
  return columns;
}

}  // namespace hpcprof::report
