#include "tools/report/domains/cpu/line_times.h"

namespace hpcprof::report {

void LineTimes::add(const LineTimes& more) {
  all.add(more.all);
  for (const auto& [location, time] : more.lines) {
    LineTime& line = lines.try_emplace(location, LineTime{{}, {}, time.function}).first->second;
    line.self.add(time.self);
    line.total.add(time.total);
  }
}

LineTimes line_times(const Definitions& definitions, const SamplesById& by_frame,
                     const Symbols& symbols) {
  LineTimes times;
  // A frame's lines are those of its inlined calls, and last its own. Null where one is unknown.
  using Lines = std::vector<LineTime*>;
  std::map<const SourceLocation*, Lines> by_place;
  std::vector<const Lines*> known(definitions.frames.slots());
  const auto lines_of = [&](uint32_t slot) -> const Lines& {
    if (known[slot] != nullptr) return *known[slot];
    const format::Frame& frame = definitions.frames.at(slot);
    const SourceLocation& place = symbols.place(definitions, frame.module, frame.address);
    Lines& lines = by_place[&place];
    for (size_t i = lines.size(); i < place.functions.size(); ++i) {
      lines.push_back(place.line_in(i).empty() ? nullptr : &times.lines[place.line_in(i)]);
      if (lines.back() != nullptr) lines.back()->function = place.functions[i];
    }
    return *(known[slot] = &lines);
  };
  Lines path;
  for (const auto& [leaf, totals] : by_frame) {
    times.all.add(totals);
    if (leaf == 0 || totals.wall_ns == 0) continue;
    if (LineTime* const line = lines_of(leaf).back()) line->self.add(totals);
    path.clear();
    for (uint32_t id = definitions.frames.id_at(leaf);
         definitions.is_frame(id) && path.size() < kMaxStackDepth; id = definitions.caller_of(id)) {
      const Lines& lines = lines_of(definitions.frames.slot_of(id));
      path.insert(path.end(), lines.begin(), lines.end());
    }
    std::sort(path.begin(), path.end(), std::less());
    path.erase(std::unique(path.begin(), path.end()), path.end());
    for (LineTime* const line : path) {
      if (line != nullptr) line->total.add(totals);
    }
  }
  return times;
}

}  // namespace hpcprof::report
