#include "tools/report/symbols/launch_stack.h"

#include <algorithm>

namespace hpcprof::report {
namespace {

constexpr size_t kMaxFrames = 64, kMaxStackTextBytes = 4096;

struct Caller {
  FunctionId function;
  const SourceLocation* place;
  bool is_innermost;  // At its place, so that the place's line is its own.
};

// A static runtime lies in the program's own module, and is known by its entry points.
bool is_cuda(const Function& function) {
  for (const std::string_view module : {"libcuda.so", "libcudart", "libcupti"}) {
    if (function.module.starts_with(module)) return true;
  }
  std::string_view name = function.name;
  for (const std::string_view type : {"cudaError ", "cudaError_t ", "void "}) {
    if (name.starts_with(type)) name.remove_prefix(type.size());
  }
  for (const std::string_view entry : {"cudaLaunch", "__cudaLaunch", "cudaGraph", "cudaMemcpy",
                                       "cudaMemset", "__device_stub_", "__wrapper__device_stub_"}) {
    if (name.starts_with(entry)) return true;
  }
  return false;
}

// Innermost first.
std::vector<Caller> callers_of(const Definitions& definitions, const Symbols& symbols,
                               uint32_t id) {
  std::vector<Caller> callers;
  for (; definitions.is_frame(id) && callers.size() < kMaxFrames; id = definitions.caller_of(id)) {
    const format::Frame& frame = definitions.frames[id];
    const SourceLocation& place = symbols.place(definitions, frame.module, frame.address);
    for (size_t i = place.functions.size(); i-- > 0;) {
      callers.push_back({place.functions[i], &place, i + 1 == place.functions.size()});
    }
  }
  return callers;
}

}  // namespace

LaunchStack launch_stack(const Definitions& definitions, const Symbols& symbols, uint32_t frame,
                         std::string_view kernel) {
  const std::vector<Caller> callers = callers_of(definitions, symbols, frame);
  size_t first = 0;
  for (size_t i = 0; i < callers.size(); ++i) {
    if (is_cuda(symbols.function(callers[i].function))) first = i + 1;
  }
  while (first < callers.size() && (callers[first].function == kOwnCode ||
                                    symbols.function(callers[first].function).name == kernel)) {
    ++first;
  }
  LaunchStack stack;
  if (first == callers.size()) return stack;
  stack.function = callers[first].function;
  stack.is_inlined = !callers[first].is_innermost;
  if (!stack.is_inlined) stack.line = callers[first].place->line;
  for (size_t i = first; i < callers.size() && stack.text.size() < kMaxStackTextBytes; ++i) {
    if (callers[i].function == kOwnCode) continue;
    stack.text.append(i == first ? "" : " < ").append(symbols.function(callers[i].function).name);
  }
  return stack;
}

}  // namespace hpcprof::report
