#include "tools/report/model/untraced_calls.h"

#include <algorithm>
#include <optional>
#include <set>

#include "common/base/text.h"

namespace hpcprof::report {
namespace {

bool has_traced_name(std::string_view name) {
  if (name.starts_with('P')) name.remove_prefix(1);
  if (!name.starts_with("MPI_")) return false;
  static const std::set<std::string_view> kTraced = {
#define ONLY_RECORDED
#define FUNCTION(name, ...) #name,
#define LARGE(name, ...) #name "_c",  // NOLINT(bugprone-suspicious-missing-comma)
#include "collectors/mpi/functions.def"
  };
  return kTraced.contains(name.substr(4));
}

bool has_any_prefix(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool is_mpi_library_file(std::string_view name) {
  return has_any_prefix(name, {"libmpi.", "libmpi-", "libmpi_", "libmpich"}) &&
         name.find("seq") == std::string_view::npos;
}

// Serial stand-ins and other tools have MPI's names too, but none of these.
bool is_mpi_internal(std::string_view name) {
  return has_any_prefix(name, {"ompi_", "opal_", "mca_", "MPIR_", "MPID", "MPIC_"});
}

// What a frame and its callers have shown.
struct CallChain {
  bool is_traced = false;               // It is within one of the recorder's MPI wrappers.
  uint32_t module = format::kNoModule;  // The frame's own.
  std::optional<uint32_t> call_module;  // That of the innermost function with a traced name.
};

}  // namespace

// A frame is defined only if some sample has it, and after its caller. A frame without a known
// caller proves nothing, and neither does one that the library's own code calls, as its progress
// threads do.
std::string untraced_mpi_calls(const Process& process, const Definitions& definitions,
                               const Symbols& symbols) {
  if (process.imported || !process.unavailable(Role::kCommunication).empty()) return "";
  std::vector<CallChain> chains(definitions.frames.slots());
  for (uint32_t slot = 1; slot < definitions.frames.slots(); ++slot) {
    const format::Frame& frame = definitions.frames.at(slot);
    const CallChain caller = chains[definitions.frames.slot_of(definitions.caller_of(frame.id))];
    CallChain& chain = chains[slot] = caller;
    chain.module = frame.module;
    const std::string_view file = file_name(definitions.modules[frame.module].path);
    chain.is_traced |= file.starts_with("libhpcprof-mpi-");
    const bool is_library = is_mpi_library_file(file);
    // A process whose MPI is linked statically has no rank.
    if (chain.is_traced || (process.mpi && !is_library)) continue;
    const SourceLocation& place = symbols.place(definitions, frame.module, frame.address);
    const std::string& name = symbols.function(place.functions.front()).name;
    const bool is_call = caller.module != format::kNoModule && has_traced_name(name);
    if (is_library && is_call && caller.module != frame.module) {
      return "samples show MPI calls that were not traced";
    }
    if (is_library) continue;
    if (chain.call_module == frame.module && is_mpi_internal(name)) {
      return "samples show MPI calls that were not traced, because MPI is linked statically";
    }
    if (is_call) chain.call_module = frame.module;
  }
  return "";
}

}  // namespace hpcprof::report
