#include "tools/report/symbols/call_path.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "tools/report/symbols/names.h"

namespace hpcprof::report {

CallPath call_path(const Definitions& definitions, const Symbols& symbols, uint32_t frame) {
  CallPath path;
  for (; definitions.is_frame(frame) && path.size() < kMaxStackDepth;
       frame = definitions.caller_of(frame)) {
    const format::Frame& known = definitions.frames[frame];
    const SourceLocation& place = symbols.place(definitions, known.module, known.address);
    for (size_t i = place.functions.size(); i-- > 0;) {
      if (place.functions[i] != kOwnCode) path.push_back({place.functions[i], place.line_in(i)});
    }
  }
  if (frame != format::kCompleteRoot) path.push_back({kUnknownCallers, ""});
  std::ranges::reverse(path);
  return path;
}

std::string named_at(const std::string& name, std::string_view location) {
  const std::string brief = brief_name(name);
  return location.empty() ? brief : fmt::format("{} ({})", brief, file_name(location));
}

std::vector<std::string> path_text(const CallPath& path, const Symbols& symbols) {
  std::vector<std::string> texts;
  texts.reserve(path.size());
  for (const PathEntry& entry : path) {
    texts.push_back(named_at(symbols.function(entry.function).name, entry.line));
  }
  return texts;
}

}  // namespace hpcprof::report
