#include "common/stacks/blocked_walk.h"

#include <algorithm>
#include <utility>

#include "common/base/hash.h"
#include "common/base/large_table.h"
#include "common/base/loaded_objects.h"
#include "common/stacks/code_reader.h"
#include "common/stacks/memory.h"
#include "common/stacks/unwind_table.h"

namespace hpcprof::stacks {
namespace {

using arch::kFramePointer;
using arch::kStackPointer;
using Flow = arch::Instruction::Flow;

AddressRange function_around(uint64_t pc) {
  const auto mapping = find_mapping(pc);
  return mapping ? unwind_entry_around(*mapping, pc) : AddressRange{};
}

// 0 if its module is no longer where it first was.
uint64_t address_now(CodeAddress code) {
  if (module_of(code) == 0) return 0;
  const uint64_t address = address_of(code) + module_by_id(module_of(code)).bias;
  const auto mapping = find_mapping(address);
  return mapping && mapping->name(address) == code ? address : 0;
}

// What a function's code says of the distance from its stack pointer to its frame record.
struct FrameShape {
  uint64_t least_bytes = 0;
  bool is_aligned = false;  // It rounds the stack pointer down.
  bool can_grow = true;     // It has an alloca, or its code is not understood.
};

// A search is dear, so its result is used again at the same stack pointer and program counter, if
// it still leads to the same callers.
struct Found {
  uint64_t key, record, frames;  // The first and the last are hashes.
};
HPCPROF_LARGE_TABLE std::array<Found, 256> found_before;

class RecordSearch {
 public:
  RecordSearch(const WalkPoint& from, uint64_t signal_return, std::span<CodeAddress> frames,
               std::span<uint64_t> stack_pointers)
      : from_(from),
        signal_return_(signal_return),
        frames_(frames),
        stack_pointers_(stack_pointers),
        function_(function_around(from.registers[arch::kProgramCounter] - !from.is_interrupted)) {}

  // The walk from there on, in `frames`.
  std::optional<Walk> run() {
    const uint64_t key =
        hash_combine(from_.registers[kStackPointer], from_.registers[arch::kProgramCounter]);
    Found& known = found_before[key % found_before.size()];
    if (known.key == key) {
      const Walk walk = walk_from(known.record);
      if (hash_of(walk) == known.frames) return walk;
    }
    const std::optional<uint64_t> record = find_record();
    if (!record) return std::nullopt;
    const Walk walk = walk_from(*record);
    known = {key, *record, hash_of(walk)};
    return walk;
  }

 private:
  static constexpr uint64_t kLongestSearch = 1 << 20, kNear = 256;

  enum class Link { kYes, kComputed, kNo };

  uint64_t hash_of(Walk walk) const {
    uint64_t hash = 0;
    for (const CodeAddress code : frames_.first(walk.depth)) hash = hash_combine(hash, code);
    return hash;
  }

  std::optional<uint64_t> find_record() {
    if (function_.high == 0) return std::nullopt;
    const FrameShape shape = read_shape();
    const uint64_t low = from_.registers[kStackPointer];
    const uint64_t expected = low + shape.least_bytes;
    const uint64_t caller = shape.can_grow || shape.is_aligned ? 0 : return_address_in(expected);
    if (caller != 0 && link(caller, function_) != Link::kNo) return expected;
    if (const auto record = search(std::max(low, expected - 16), shape.can_grow)) return record;
    // It may have been reached by a computed jump, which no call tells of.
    return caller != 0 ? std::optional(expected) : std::nullopt;
  }

  // Calls `visit` with each instruction and its address. False if some were left out.
  bool sweep(AddressRange function, auto visit) {
    for (uint64_t at = function.low; at < function.high;) {
      const arch::Instruction instruction = code_.instruction_at(at);
      if (instruction.length == 0 || --instructions_left_ < 0) return false;
      visit(instruction, at);
      at += instruction.length;
    }
    return true;
  }

  FrameShape read_shape() {
    using Kind = arch::Transfer::Kind;
    FrameShape shape;
    enum { kBeforeRecord, kInPrologue, kInBody } part = kBeforeRecord;
    bool grows = false;
    const bool is_whole = sweep(function_, [&](const arch::Instruction& one, uint64_t /*at*/) {
      const auto transfers = std::span(one.transfers).first(one.transfer_count);
      grows |= (one.overwritten >> kStackPointer & 1) != 0;
      if (part == kInPrologue && one.flow != Flow::kNext) part = kInBody;
      for (const arch::Transfer& step : transfers) {
        const bool adds = step.kind == Kind::kAdd && step.base == kStackPointer;
        if (part == kBeforeRecord && adds && step.number == kFramePointer) part = kInPrologue;
        if (step.number != kStackPointer || step.kind == Kind::kStore) continue;
        shape.is_aligned |= step.kind == Kind::kAnd;
        grows |= step.base != kStackPointer && step.base != kFramePointer;
        if (!adds || step.offset >= 0) continue;
        const bool is_push = transfers.size() > 1;
        grows |= part == kInBody && !is_push && step.offset < -8;
        if (part != kInPrologue) continue;
        shape.least_bytes += static_cast<uint64_t>(-int64_t{step.offset});
        if (!is_push) part = kInBody;
      }
    });
    shape.can_grow = grows || !is_whole || part == kBeforeRecord;
    return shape;
  }

  // 0 unless the word in that place follows a call.
  uint64_t return_address_in(uint64_t record) {
    uint64_t word = 0;
    is_past_stack_ = !stack_.read(record + offsetof(arch::FrameRecord, return_address), word);
    word = arch::plain_address(word);
    return word >= 4096 && find_loaded_object(word) && code_.follows_call(word) ? word : 0;
  }

  // Whether the call before `return_address` leads to `callee`, at once or by a jump.
  Link link(uint64_t return_address, AddressRange callee) {
    const uint64_t target = code_.target_of_call(return_address);
    if (target == 0) return Link::kComputed;
    if (callee.holds(target)) return Link::kYes;
    const AddressRange called = function_around(target);
    if (called.high == 0 || called.high - called.low <= 16) return Link::kComputed;  // A stub.
    bool jumps_there = false;
    sweep(called, [&](const arch::Instruction& one, uint64_t at) {
      if (one.flow != Flow::kJump && one.flow != Flow::kBranch) return;
      const uint64_t next = at + static_cast<uint64_t>(one.distance);
      jumps_there |= !called.holds(next) && callee.holds(code_.past_stubs(next));
    });
    return jumps_there ? Link::kYes : Link::kNo;
  }

  Walk walk_from(uint64_t record) {
    WalkPoint point = from_;
    point.registers[kFramePointer] = record;
    return walk_other_stack(point, signal_return_, frames_, stack_pointers_);
  }

  // An old record leads through old frames, up to a live one that has called something else since.
  size_t count_wrong_links(Walk walk) {
    constexpr size_t kChecked = 32;
    size_t wrong = 0;
    for (size_t i = 2; i < std::min(walk.depth, kChecked); ++i) {
      const AddressRange callee = function_around(address_now(frames_[i - 1]));
      const uint64_t call = address_now(frames_[i]);
      if (callee.high != 0 && call != 0 && link(call + 1, callee) == Link::kNo) ++wrong;
    }
    return wrong;
  }

  // The lowest record whose walk is complete, of those with the fewest wrong links. A computed call
  // may lead anywhere, so it counts only where the record is expected, or as the first of all.
  std::optional<uint64_t> search(uint64_t low, bool can_grow) {
    std::optional<uint64_t> best;
    size_t fewest = SIZE_MAX;
    bool is_first = true;
    for (uint64_t at = low; at < low + kLongestSearch && fewest > 0; at += sizeof at) {
      const uint64_t return_address = return_address_in(at);
      if (is_past_stack_) break;
      if (instructions_left_ < 0) return std::nullopt;
      if (return_address == 0) continue;
      const bool is_expected = std::exchange(is_first, false) || (!can_grow && at < low + kNear);
      const Link first = link(return_address, function_);
      if (first == Link::kNo || (first == Link::kComputed && !is_expected)) continue;
      const Walk walk = walk_from(at);
      if (walk.end != Walk::End::kComplete && walk.depth < frames_.size()) continue;
      const size_t wrong = can_grow ? count_wrong_links(walk) : 0;
      if (wrong < fewest) best = at, fewest = wrong;
    }
    return best;
  }

  const WalkPoint from_;
  const uint64_t signal_return_;
  const std::span<CodeAddress> frames_;
  const std::span<uint64_t> stack_pointers_;
  const AddressRange function_;
  Memory stack_{{}, 0};
  CodeReader code_;
  int instructions_left_ = 200'000;
  bool is_past_stack_ = false;
};

}  // namespace

Walk walk_blocked_stack(uint64_t stack_pointer, uint64_t program_counter, uint64_t signal_return,
                        std::span<CodeAddress> frames, std::span<uint64_t> stack_pointers) {
  WalkPoint point;
  point.registers[kStackPointer] = stack_pointer;
  point.registers[arch::kProgramCounter] = program_counter;
  const Walk known = walk_other_stack(point, signal_return, frames, stack_pointers);
  if (known.end == Walk::End::kComplete || known.depth != point.depth + 1 ||
      known.depth == frames.size() || point.registers[kFramePointer] != 0) {
    return known;
  }
  const auto rest = RecordSearch(point, signal_return, frames.subspan(point.depth),
                                 stack_pointers.subspan(point.depth))
                        .run();
  return rest ? Walk{point.depth + rest->depth, rest->end} : known;
}

}  // namespace hpcprof::stacks
