#include "common/stacks/rules.h"

#include <atomic>
#include <bit>
#include <optional>
#include <utility>

#include "common/base/hash.h"
#include "common/base/large_table.h"
#include "common/stacks/expression.h"
#include "common/stacks/unwind_table.h"

namespace hpcprof::stacks {
namespace {

using arch::kPreserved;
using arch::kProgramCounter;
using arch::kReturnAddress;
using arch::kStackPointer;
using RuleWords = std::array<uint64_t, 2>;
static_assert(kPreserved.size() <= Rule{}.saved_at.size());

// A sequence lock whose writers give up rather than wait. An odd version is being written.
struct CacheEntry {
  std::atomic<uint64_t> version, key;
  std::array<std::atomic<uint64_t>, 2> rule;
};
constexpr int kCacheBits = 15;
HPCPROF_LARGE_TABLE CacheEntry cache[1 << kCacheBits];

Rule rule_of(const std::optional<UnwindRow>& row) {
  using enum Whereabouts::Kind;
  if (!row) return {.kind = Rule::Kind::kNoTable};
  if (row->registers[kReturnAddress].kind == kUndefined) return {.kind = Rule::Kind::kOutermost};
  const Whereabouts& top = row->frame_top;
  if (top.kind != kIsRegisterPlus || row->registers[kStackPointer].kind != kUnchanged) return {};
  Rule rule{top.offset, Rule::Kind::kSimple, top.base_register};
  for (size_t i = 0; i < kPreserved.size(); ++i) {
    const Whereabouts& saved = row->registers[kPreserved[i]];
    if (saved.kind == kUnchanged || saved.kind == kUndefined) continue;
    rule.saved_at[i] = static_cast<arch::WordDistance>(saved.offset / 8);
    if (saved.kind != kSavedAtOffset || saved.offset == 0 || rule.saved_at[i] * 8 != saved.offset) {
      return {};
    }
  }
  return rule;
}

bool apply_simple(const Rule& rule, Memory& memory, arch::Registers& registers) {
  const uint64_t top = registers[rule.base_register] + static_cast<uint64_t>(rule.offset);
  // Only a function that has its return address in a register can do without a frame.
  const bool may_be_empty = kReturnAddress != kProgramCounter && rule.saved_at[0] == 0;
  if (top < registers[kStackPointer] + (may_be_empty ? 0 : 1)) return false;
  for (size_t i = 0; i < kPreserved.size(); ++i) {
    const auto distance = static_cast<uint64_t>(rule.saved_at[i] * int64_t{8});
    if (distance != 0 && !memory.read(top + distance, registers[kPreserved[i]])) return false;
  }
  registers[kStackPointer] = top;
  return true;
}

[[gnu::noinline]] bool apply_complex(const Mapping& mapping, Memory& memory,
                                     arch::Registers& registers) {
  using enum Whereabouts::Kind;
  const auto row = find_unwind_row(mapping, registers[kProgramCounter]);
  if (!row) return false;
  const arch::Registers callee = registers;
  std::optional<uint64_t> top;
  const auto value_of = [&](const Whereabouts& where) -> std::optional<uint64_t> {
    std::optional<uint64_t> value;
    if (where.kind == kIsRegisterPlus) {
      value = callee[where.base_register] + where.offset;
    } else if (where.kind == kIsExpression || where.kind == kSavedAtExpression) {
      value = evaluate({mapping, mapping.unwind_table + where.offset}, callee, memory, top);
    } else if (top && where.kind != kUndefined) {
      value = *top + where.offset;
    }
    const bool is_address = where.kind == kSavedAtOffset || where.kind == kSavedAtExpression;
    return value && is_address && !memory.read(*value, *value) ? std::nullopt : value;
  };
  top = value_of(row->frame_top);
  if (!top) return false;
  registers[kStackPointer] = *top;
  for (size_t number = 0; number < registers.size(); ++number) {
    const Whereabouts& where = row->registers[number];
    if (where.kind != kUnchanged) registers[number] = value_of(where).value_or(0);
  }
  return true;
}

}  // namespace

void remember_rule(uint64_t key, const Rule& rule) {
  CacheEntry& entry = cache[hash_slot(key, kCacheBits)];
  uint64_t version = entry.version.load() & ~uint64_t{1};
  if (!entry.version.compare_exchange_strong(version, version + 1)) return;
  const auto words = std::bit_cast<RuleWords>(rule);
  entry.key = key;
  entry.rule[0] = words[0];
  entry.rule[1] = words[1];
  entry.version = version + 2;
}

std::optional<Rule> cached_rule(uint64_t key) {
  const CacheEntry& entry = cache[hash_slot(key, kCacheBits)];
  const uint64_t version = entry.version;
  const bool matches = entry.key == key;
  const RuleWords words = {entry.rule[0], entry.rule[1]};
  if (!matches || version % 2 != 0 || entry.version != version) return std::nullopt;
  return std::bit_cast<Rule>(words);
}

Rule rule_at(const Mapping& mapping, uint64_t pc) {
  if (const auto cached = cached_rule(mapping.name(pc))) return *cached;
  const Rule rule = rule_of(find_unwind_row(mapping, pc));
  remember_rule(mapping.name(pc), rule);
  return rule;
}

bool apply_rule(const Rule& rule, const Mapping& mapping, Memory& memory,
                arch::Registers& registers) {
  const bool has_moved =
      rule.kind == Rule::Kind::kSimple
          ? apply_simple(rule, memory, registers)
          : rule.kind == Rule::Kind::kComplex && apply_complex(mapping, memory, registers);
  registers[kProgramCounter] = arch::plain_address(std::exchange(registers[kReturnAddress], 0));
  return has_moved && registers[kProgramCounter] != 0;
}

}  // namespace hpcprof::stacks
