// The overview's section on where each rank was when it stopped, unless the run ended well.
#include <fmt/format.h>

#include "tools/report/input/ending.h"
#include "tools/report/table/overview_section.h"
#include "tools/report/table/text.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

constexpr size_t kMaxStopRows = 16;

// Ranks that stopped in the same way.
struct Stop {
  std::vector<std::string> cells;    // Call, for whom, caller, where, note.
  std::vector<int32_t> ranks, pids;  // Pids only of processes without a rank.
  std::optional<uint64_t> longest_ns;
};

class Stops {
 public:
  void add(const Table& table, const Row& row, const std::vector<std::string>& cells,
           std::optional<uint64_t> ns) {
    const auto [place, is_new] = places_.try_emplace(cells, stops_.size());
    if (is_new) stops_.push_back({cells, {}, {}, ns});
    Stop& stop = stops_[place->second];
    if (const Cell& rank = table.at(row, "rank"); rank.is_null()) {
      stop.pids.push_back(static_cast<int32_t>(table.at(row, "pid").count()));
    } else {
      stop.ranks.push_back(static_cast<int32_t>(rank.id()));
    }
    stop.longest_ns = std::max(stop.longest_ns, ns);
  }

  // In a large run the few ranks that differ are the likely cause, so rare calls come first.
  std::vector<Stop> in_order() const {
    std::map<std::string, size_t> ranks_in;
    for (const Stop& stop : stops_) ranks_in[stop.cells[0] + stop.cells[3]] += stop.ranks.size();
    const auto order = [&](const Stop& stop) {
      return std::pair(stops_.size() > kMaxStopRows ? ranks_in[stop.cells[0] + stop.cells[3]] : 0,
                       stop.ranks.empty() ? INT32_MAX : std::ranges::min(stop.ranks));
    };
    std::vector<Stop> stops = stops_;
    std::stable_sort(stops.begin(), stops.end(),
                     [&](const Stop& a, const Stop& b) { return order(a) < order(b); });
    return stops;
  }

 private:
  std::vector<Stop> stops_;
  std::map<std::vector<std::string>, size_t> places_;
};

std::string who_stopped(const Stop& stop) {
  std::vector<std::string> parts;
  if (!stop.ranks.empty()) parts.push_back(brief_ranges(stop.ranks));
  if (!stop.pids.empty()) parts.push_back(numbered("pid", stop.pids));
  return joined(parts, ", ");
}

// The rank, pid and thread of each call that was young when a running process last wrote.
std::set<Row> young_calls(const ReportContext& context) {
  std::set<Row> young;
  for (const Process& process : context.run.processes) {
    if (!process.status || !process.stops_without_an_end()) continue;
    for (const format::OpenCall& call : process.open_calls) {
      if (saturating_sub(process.status->time_ns, call.begin_ns) >= kSecond) continue;
      young.insert(Row{process.rank(), process.pid(), call.thread});
    }
  }
  return young;
}

// For whom a call waits goes under its row if it is too long for a column.
void write_stop_rows(Overview& page, const std::vector<Stop>& all) {
  Grid grid({{"rank", Kind::kText},
             {"call", Kind::kText},
             {"for", Kind::kTime},
             {"waiting for", Kind::kText},
             {"called by", Kind::kFunction},
             {"where", Kind::kLocation}});
  bool any_young = false;
  for (size_t i = 0; i < std::min(all.size(), kMaxStopRows); ++i) {
    const Stop& stop = all[i];
    const std::string& whom = stop.cells[1];
    const bool is_long = whom.size() > std::max<size_t>(20, saturating_sub(page.style.width, 64));
    std::vector<std::string> notes;
    if (is_long) notes.push_back((whom.starts_with("last launch") ? "" : "waiting for ") + whom);
    if (!stop.cells[4].empty()) notes.push_back(stop.cells[4]);
    any_young |= stop.cells[0].ends_with('*');
    grid.add({who_stopped(stop), stop.cells[0], stop.longest_ns ? time_text(*stop.longest_ns) : "",
              is_long ? "" : whom, stop.cells[2], stop.cells[3]},
             std::move(notes));
  }
  grid.write(page.out, page.style, true);
  if (all.size() > kMaxStopRows) {
    page.out.write(
        fmt::format("  and {} more: -r open_calls\n", count_text(all.size() - kMaxStopRows)));
  }
  if (any_young) page.out.write("  * Open for under a second, so it may have ended since.\n");
}

}  // namespace

void write_stops(Overview& page) {
  const Table &open = page.table("open_calls"), &health = page.table("health");
  Stops stops;
  std::set<Cell> seen;
  const std::set<Row> young = young_calls(page.context);
  const size_t kernel_width = saturating_sub(page.style.width, 24);  // On a line of its own.
  for (const Row& row : open.rows) {
    const bool polling = open.at(row, "state").text() == "polling";
    seen.insert(open.at(row, "rank"));
    const bool is_young =
        young.contains({open.at(row, "rank"), open.at(row, "pid"), open.at(row, "thread")});
    const bool launched = !open.at(row, "last_launch").is_null();
    stops.add(open, row,
              {cell_text(open, row, "name") + (polling ? " (polling)" : "") + (is_young ? "*" : ""),
               launched ? "last launch: " +
                              shortened_function(cell_text(open, row, "last_launch"), kernel_width)
                        : cell_text(open, row, "waiting_for"),
               cell_text(open, row, "function"), cell_text(open, row, "location"), ""},
              open.at(row, "open_ns").count());
  }
  bool ended_badly = false;
  for (const Row& row : health.rows) {
    const std::string& end = health.at(row, "end").text();
    ended_badly |= !health.at(row, "rank").is_null() && (end == "cut" || end == "abort");
  }
  if ((!ended_badly && open.rows.empty()) || !open.unavailable.empty()) return;
  std::map<Cell, std::string> notes;
  for (const Row& row : page.table("last_seen").rows) {
    if (!seen.contains(row[0])) notes[row[0]] = row[1].text();
  }
  for (const Row& row : health.rows) {
    const Cell& rank = health.at(row, "rank");
    const std::string &end = health.at(row, "end").text(),
                      code = cell_text(health, row, "exit_code");
    if (rank.is_null() || (seen.contains(rank) && end != "abort")) continue;
    const bool has_crashed = health.at(row, "cause").text() == "crash";
    const std::string what = has_crashed      ? "(crashed)"
                             : end == "cut"   ? "(in no MPI call)"
                             : end == "abort" ? fmt::format("MPI_Abort, code {}", code)
                             : end == "exit"  ? fmt::format("(exited with {})", code)
                                              : "(ran another program)";
    stops.add(health, row, {what, "", "", "", has_crashed ? "" : notes[rank]}, std::nullopt);
  }

  const bool is_exact = !page.context.any_process(
      [](const Process& process) { return process.stops_without_an_end(); });
  const bool is_running = ending_of(decisive_process(page.context.run)).kind == Ending::kRunning;
  const bool is_torn =
      page.context.any_process([](const Process& process) { return process.damage.torn; });
  const bool flushes_rarely =
      page.context.any_process([](const Process& process) { return !process.unlisted.empty(); });
  page.heading("Where each rank was",
               is_exact         ? "(when it ended)"
               : is_torn        ? "(where its file stops, which may be long before it ended)"
               : flushes_rarely ? "(when its file was last written, which is rare near --max-size)"
               : is_running     ? "(up to a second ago)"
                            : "(when its file was last written, up to a second before it ended)");
  write_stop_rows(page, stops.in_order());
}

}  // namespace hpcprof::report
