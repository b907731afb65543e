#include "stacks/rules.h"

#include <atomic>
#include <bit>

#include "base/hash.h"
#include "stacks/unwind_library.h"

namespace hpcprof::stacks {
namespace {

using arch::kPreserved;
using arch::kProgramCounter;
using arch::kStackPointer;
using RuleWords = std::array<uint64_t, 2>;
static_assert(kPreserved.size() <= Rule{}.saved_at.size());

// A sequence lock whose writers give up rather than wait. An odd version is being written.
struct CacheEntry {
  std::atomic<uint64_t> version, code;
  std::array<std::atomic<uint64_t>, 2> rule;
};
constexpr int kCacheBits = 15;
CacheEntry cache[1 << kCacheBits];

void remember(CodeAddress code, const Rule& rule) {
  CacheEntry& entry = cache[hash_slot(code, kCacheBits)];
  uint64_t version = entry.version.load() & ~uint64_t{1};
  if (!entry.version.compare_exchange_strong(version, version + 1)) return;
  const auto words = std::bit_cast<RuleWords>(rule);
  entry.code = code;
  entry.rule[0] = words[0];
  entry.rule[1] = words[1];
  entry.version = version + 2;
}

// Far enough apart that no frame's offset turns one register's value into another's.
constexpr uint64_t probe_value(int number, uint64_t skew) {
  return (kProbeTag | static_cast<uint64_t>(number) << 40 | uint64_t{1} << 39) + skew;
}

// Steps a made-up frame in which each register holds a probe address of its own. The registers that
// come out then spell how they were computed.
std::optional<Rule> probe(const Mapping& mapping, uint64_t pc, Memory& memory, uint64_t skew) {
  arch::Registers registers;
  for (int number = 0; number < kProgramCounter; ++number) {
    registers[number] = probe_value(number, skew);
  }
  registers[kProgramCounter] = pc;
  const Step step = step_with_library(mapping, memory, registers);
  if (step == Step::kRefused) return std::nullopt;
  if (step == Step::kOutermost) return Rule{.kind = Rule::Kind::kOutermost};
  if (step == Step::kNoTable) return Rule{.kind = Rule::Kind::kNoTable};
  const uint64_t frame = registers[kStackPointer];
  if (step != Step::kStepped || !is_probe(frame)) return Rule{};

  Rule rule{.kind = Rule::Kind::kSimple, .base_register = static_cast<uint8_t>(frame >> 40)};
  const auto offset = static_cast<int64_t>(frame - probe_value(rule.base_register, skew));
  rule.offset = static_cast<int32_t>(offset);
  if (rule.base_register >= kProgramCounter || rule.offset != offset) return Rule{};
  for (size_t i = 0; i < kPreserved.size(); ++i) {
    const uint64_t value = registers[kPreserved[i]];
    if (value == probe_value(kPreserved[i], skew)) continue;
    const auto distance = static_cast<int64_t>((value ^ kProbeLoaded) - frame);
    rule.saved_at[i] = static_cast<int8_t>(distance / 8);
    if (distance == 0 || rule.saved_at[i] * int64_t{8} != distance) return Rule{};
  }
  return rule;
}

}  // namespace

std::optional<Rule> cached_rule(CodeAddress code) {
  const CacheEntry& entry = cache[hash_slot(code, kCacheBits)];
  const uint64_t version = entry.version;
  const bool matches = entry.code == code;
  const RuleWords words = {entry.rule[0], entry.rule[1]};
  if (!matches || version % 2 != 0 || entry.version != version) return std::nullopt;
  return std::bit_cast<Rule>(words);
}

std::optional<Rule> learn_rule(const Mapping& mapping, uint64_t pc, Memory& memory) {
  // A rule that rounds an address gives two different answers.
  const auto first = probe(mapping, pc, memory, 0);
  const auto second = probe(mapping, pc, memory, 8);
  if (!first || !second) return std::nullopt;
  const Rule rule = *first == *second ? *first : Rule{};
  remember(mapping.name(pc), rule);
  return rule;
}

bool apply_rule(const Rule& rule, Memory& memory, arch::Registers& registers) {
  if (rule.kind != Rule::Kind::kSimple) return false;
  const uint64_t frame = registers[rule.base_register] + static_cast<uint64_t>(rule.offset);
  if (frame <= registers[kStackPointer]) return false;
  for (size_t i = 0; i < kPreserved.size(); ++i) {
    const auto distance = static_cast<uint64_t>(rule.saved_at[i] * int64_t{8});
    if (distance != 0 && !memory.read(frame + distance, registers[kPreserved[i]])) return false;
  }
  registers[kStackPointer] = frame;
  return true;
}

}  // namespace hpcprof::stacks
