#include "stacks/own_stack.h"

#include "base/system.h"
#include "stacks/rules.h"

namespace hpcprof::stacks {
namespace {

// Nothing if a frame needs libunwind.
std::optional<Walk> walk_by_cached_rules(arch::Registers registers, AddressRange stack,
                                         std::span<CodeAddress> frames) {
  Memory memory(stack, registers[arch::kStackPointer]);
  std::optional<Mapping> mapping;
  for (size_t depth = 0; depth < frames.size();) {
    const uint64_t pc = registers[arch::kProgramCounter] - (depth == 0 ? 0 : 1);
    if (!mapping || !mapping->range.holds(pc)) mapping = find_mapping(pc);
    if (!mapping) return std::nullopt;
    frames[depth++] = mapping->name(pc);
    const auto rule = cached_rule(mapping->name(pc));
    if (!rule || rule->kind == Rule::Kind::kComplex) return std::nullopt;
    if (rule->kind == Rule::Kind::kOutermost) return Walk{depth, Walk::End::kComplete};
    if (!apply_rule(*rule, memory, registers)) return Walk{depth, Walk::End::kCut};
  }
  return Walk{frames.size(), Walk::End::kCut};
}

}  // namespace

[[gnu::noinline]] Walk walk_own_stack(AddressRange stack, std::span<CodeAddress> frames) {
  arch::Registers registers{};
  arch::read_own_registers(registers);
  if (const auto walk = walk_by_cached_rules(registers, stack, frames)) return *walk;
  const SignalsBlocked no_tick_inside_libunwind;
  return walk_stack(registers, stack, 0, frames);
}

}  // namespace hpcprof::stacks
