// The list of tables, and the one pass over a run that fills any number of them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/report/analyse/table_builder.h"

namespace hpcprof::report {

std::span<const TableKind* const> table_kinds();

// Null if there is no such table.
const TableKind* find_table_kind(std::string_view name);

struct Analysis {
  std::vector<Table> tables;
  std::vector<std::string> notices;

  const Table& table(std::string_view name) const;
};

Analysis analyse(const Subject& subject, std::span<const TableKind* const> kinds,
                 Progress& progress);

// The notices that are about the whole of `subject`, not about one process.
std::vector<std::string> notices_on(const Subject& subject);

}  // namespace hpcprof::report
