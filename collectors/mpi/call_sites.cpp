#include "collectors/mpi/call_sites.h"

#include <algorithm>

#include "base/text.h"
#include "stacks/rules.h"

namespace hpcprof::mpi {
namespace {

bool is_binding(const stacks::Module& module) {
  constexpr std::string_view kPrefixes[] = {
      "libmpi.so",  "libmpi_mpifh", "libmpi_usempi", "libmpi_cxx", "libmpich.so",
      "libmpifort", "libmpichfort", "libfmpich",     "libmpicxx",  "libmpichcxx"};
  const std::string_view name = file_name(module.path);
  return std::any_of(std::begin(kPrefixes), std::end(kPrefixes),
                     [name](std::string_view prefix) { return name.starts_with(prefix); });
}

stacks::Rule rule_at(const stacks::Mapping& mapping, uint64_t pc) {
  if (const auto cached = stacks::cached_rule(mapping.name(pc))) return *cached;
  const SignalsBlocked no_tick_inside_libunwind;
  stacks::Memory memory({}, 0);
  return stacks::learn_rule(mapping, pc, memory).value_or(stacks::Rule{});
}

}  // namespace

CallSites::Entry CallSites::examine(Recorder& recorder, const char* name, uint64_t pc,
                                    uint32_t generation) {
  static_assert(arch::kPreserved[0] == arch::kProgramCounter &&
                arch::kPreserved[1] == arch::kFramePointer);
  const ErrnoKeeper keep;
  const uint64_t call = pc - 1;
  const auto mapping = stacks::find_mapping(call);
  if (mapping && is_binding(*mapping->module)) {
    const stacks::Rule rule = rule_at(*mapping, call);
    const bool from_fp = rule.base_register == arch::kFramePointer;
    if (rule.kind == stacks::Rule::Kind::kSimple && rule.offset > 0 && rule.saved_at[0] != 0 &&
        (from_fp || rule.base_register == arch::kStackPointer)) {
      return {pc, name, generation, 0, rule.offset, from_fp, rule.saved_at[0], rule.saved_at[1]};
    }
  }
  const stacks::CodeAddress caller = mapping ? mapping->name(call) : stacks::code_address(0, call);
  return {pc, name, generation, recorder.site(Source::kMpi, name, caller)};
}

}  // namespace hpcprof::mpi
