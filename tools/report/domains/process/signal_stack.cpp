#include "tools/report/domains/process/signal_stack.h"

#include <algorithm>

#include "common/base/text.h"

namespace hpcprof::report {

std::vector<std::string> signal_stack(const Process& process, const Definitions& definitions,
                                      const Symbols& symbols) {
  if (!process.fatal_signal) return {};
  std::vector<std::string> path;
  uint32_t id = process.fatal_signal->frame;
  for (; definitions.is_frame(id) && path.size() < kMaxStackDepth; id = definitions.caller_of(id)) {
    const format::Frame& frame = definitions.frames[id];
    const SourceLocation& place = symbols.place(definitions, frame.module, frame.address);
    if (place.functions.front() == kOwnCode && !path.empty()) continue;
    for (size_t i = place.functions.size(); i-- > 0;) {
      const Function& function = symbols.function(place.functions[i]);
      // Only the innermost of inlined functions has its line.
      const bool has_line = i + 1 == place.functions.size() && !place.line.empty();
      const std::string_view where = file_name(has_line ? place.line : function.module);
      path.push_back(where.empty() ? function.name
                                   : function.name + " (" + std::string(where) + ")");
    }
  }
  if (id != format::kCompleteRoot) path.push_back(symbols.function(kUnknownCallers).name);
  std::ranges::reverse(path);
  return path;
}

}  // namespace hpcprof::report
