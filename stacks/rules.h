// How to get from an address to its caller, learnt once from libunwind and then applied with a few
// loads. Safe in a signal handler.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/arch/cpu.h"
#include "stacks/memory.h"

namespace hpcprof::stacks {

struct Rule {
  enum class Kind : uint8_t { kComplex, kSimple, kOutermost, kNoTable };

  // For kSimple: the caller's stack pointer is base_register + offset, and arch::kPreserved[i] is
  // saved saved_at[i] words from there, or is unchanged if that is 0.
  int32_t offset = 0;
  Kind kind = Kind::kComplex;
  uint8_t base_register = 0;
  std::array<int8_t, 10> saved_at{};

  bool operator==(const Rule&) const = default;
};

// From a cache that all threads share.
std::optional<Rule> cached_rule(CodeAddress code);

// Asks libunwind, and caches the answer. Signals must be blocked. Nothing during a fork.
std::optional<Rule> learn_rule(const Mapping& mapping, uint64_t pc, Memory& memory);

// Replaces `registers` by the caller's. False if the rule is not simple or leads nowhere.
bool apply_rule(const Rule& rule, Memory& memory, arch::Registers& registers);

}  // namespace hpcprof::stacks
