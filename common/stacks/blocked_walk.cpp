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
  bool pushes = false;      // Past its prologue, as for a call's arguments.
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
        pc_(from.registers[arch::kProgramCounter] - (from.is_interrupted ? 0 : 1)),
        function_(function_around(pc_)) {}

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
    if (const auto record = from_.is_interrupted ? record_by_epilogue() : std::nullopt) {
      return record;
    }
    const FrameShape shape = read_shape();
    const uint64_t low = from_.registers[kStackPointer];
    const uint64_t expected = low + shape.least_bytes;
    const uint64_t caller = shape.can_grow || shape.is_aligned ? 0 : return_address_in(expected);
    // It may have been reached by a computed jump, which no call tells of.
    if (caller != 0 && (link(caller, function_) == Link::kYes || is_whole(walk_from(expected)))) {
      return expected;
    }
    if (caller != 0 && !shape.pushes) return expected;
    return search(std::max(low, expected - 16), shape.can_grow);
  }

  // A function that is about to return has given up a part of its frame. The record is where it
  // then loads the frame pointer from.
  std::optional<uint64_t> record_by_epilogue() {
    using Kind = arch::Transfer::Kind;
    constexpr int kLongestEpilogue = 32;
    uint64_t top = from_.registers[kStackPointer], at = pc_;
    for (int i = 0; i < kLongestEpilogue && function_.holds(at); ++i) {
      const arch::Instruction one = code_.instruction_at(at);
      const bool goes_on =
          one.flow == Flow::kNext || one.flow == Flow::kJump || one.flow == Flow::kBranch;
      if (!goes_on || (one.overwritten >> kStackPointer & 1) != 0) break;
      for (const arch::Transfer& step : std::span(one.transfers).first(one.transfer_count)) {
        const bool is_relative = step.base == kStackPointer;
        const uint64_t sum = top + static_cast<uint64_t>(int64_t{step.offset});
        if (is_relative && step.kind == Kind::kLoad && step.number == kFramePointer) return sum;
        if (step.number != kStackPointer || step.kind == Kind::kStore) continue;
        if (!is_relative || step.kind != Kind::kAdd) return std::nullopt;
        top = sum;
      }
      at += one.flow == Flow::kJump ? static_cast<uint64_t>(one.distance) : one.length;
    }
    return std::nullopt;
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
    std::optional<uint64_t> bytes_so_far;  // If it was interrupted in its prologue.
    const bool is_known = sweep(function_, [&](const arch::Instruction& one, uint64_t at) {
      if (part == kInPrologue && at == pc_) bytes_so_far = shape.least_bytes;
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
        shape.pushes |= part == kInBody;
        if (part != kInPrologue) continue;
        shape.least_bytes += static_cast<uint64_t>(-int64_t{step.offset});
        if (!is_push) part = kInBody;
      }
    });
    shape.can_grow = grows || !is_known || part == kBeforeRecord;
    shape.least_bytes = bytes_so_far.value_or(shape.least_bytes);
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
    if (called.high == 0) return Link::kComputed;
    bool jumps_there = false, jumps_anywhere = false;
    const bool is_known = sweep(called, [&](const arch::Instruction& one, uint64_t at) {
      jumps_anywhere |=
          one.flow == Flow::kUnknown || (one.flow == Flow::kReturn && code_.past_stubs(at) != at);
      if (one.flow != Flow::kJump && one.flow != Flow::kBranch) return;
      const uint64_t next = at + static_cast<uint64_t>(one.distance);
      jumps_there |= !called.holds(next) && callee.holds(code_.past_stubs(next));
    });
    if (jumps_there) return Link::kYes;
    // In a longer function, a computed jump is most often a switch.
    const bool is_stub = called.high - called.low <= 16 && (jumps_anywhere || !is_known);
    return is_stub ? Link::kComputed : Link::kNo;
  }

  bool is_whole(Walk walk) const {
    return walk.end == Walk::End::kComplete || walk.depth == frames_.size();
  }

  // Whether the function is among its own callers.
  bool recurs(Walk walk) const {
    const CodeAddress low = frames_[0] - (pc_ - function_.low);
    return std::ranges::any_of(frames_.first(walk.depth).subspan(1), [&](CodeAddress code) {
      return code - low < function_.high - function_.low;
    });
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

  // The lowest record whose walk is complete. A computed call may lead anywhere, so it counts only
  // where the record is expected, or as the first of all.
  //
  // A frame that has grown covers what earlier calls left there. So the record with the fewest
  // wrong links wins, and then one whose call names the function. If the function is among its own
  // callers, no code tells a live call of its own from one that has returned, and none wins.
  std::optional<uint64_t> search(uint64_t low, bool can_grow) {
    std::optional<uint64_t> best;
    size_t fewest = SIZE_MAX, fewest_if_recursive = SIZE_MAX;
    bool is_first = true, is_named = false, may_be_computed = !can_grow;
    for (uint64_t at = low; at < low + kLongestSearch; at += sizeof at) {
      const uint64_t return_address = return_address_in(at);
      if (is_past_stack_) break;
      if (instructions_left_ < 0) return fewest == 0 ? best : std::nullopt;
      if (return_address == 0) continue;
      const bool is_near = may_be_computed && at < low + kNear;
      const bool is_expected = std::exchange(is_first, false) || is_near;
      const Link first = link(return_address, function_);
      if (first == Link::kNo ? !is_near : first == Link::kComputed && !is_expected) continue;
      const Walk walk = walk_from(at);
      if (!is_whole(walk)) continue;
      if (first == Link::kNo) {
        may_be_computed = false;  // This may be the record, and the next one its caller's.
        continue;
      }
      if (!can_grow) return at;
      const size_t wrong = count_wrong_links(walk);
      if (recurs(walk)) fewest_if_recursive = std::min(fewest_if_recursive, wrong);
      if (wrong < fewest || (wrong == fewest && !is_named)) {
        best = at, fewest = wrong, is_named = first == Link::kYes;
      }
      if (fewest_if_recursive == 0 || (fewest == 0 && is_named)) break;
    }
    return fewest < fewest_if_recursive ? best : std::nullopt;
  }

  const WalkPoint from_;
  const uint64_t signal_return_;
  const std::span<CodeAddress> frames_;
  const std::span<uint64_t> stack_pointers_;
  const uint64_t pc_;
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
