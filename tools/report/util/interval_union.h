// The union of intervals.
#pragma once

#include <algorithm>
#include <vector>

namespace hpcprof::report {

// The same times, in order and apart. A `Span` has two members: its begin and its end.
template <class Span>
std::vector<Span> union_of(std::vector<Span> spans) {
  std::ranges::sort(spans, {}, [](const Span& span) {
    const auto& [begin, end] = span;
    return begin;
  });
  std::vector<Span> united;
  for (const auto& [begin, end] : spans) {
    if (!united.empty()) {
      auto& [last_begin, last_end] = united.back();
      if (begin <= last_end) {
        last_end = std::max(last_end, end);
        continue;
      }
    }
    united.push_back({begin, end});
  }
  return united;
}

}  // namespace hpcprof::report
