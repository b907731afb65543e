#include "common/stacks/python/frames.h"

#include <algorithm>
#include <utility>

#include "common/base/hash.h"
#include "common/stacks/python/code.h"
#include "common/stacks/python/functions.h"

namespace hpcprof::stacks::python {
namespace {

// Goes outwards through a thread's frames. One call of the evaluation loop runs several of them.
class Cursor {
 public:
  struct Step {
    Position position;  // Its code is 0 in a frame of the loop's own.
    // If the frames of a call of the loop end here, an address in that call's part of the C stack.
    uint64_t anchor = 0;
  };

  Cursor(const Interpreter& python, uint64_t thread, Memory& frames)
      : layout_(python.layout),
        frames_(frames),
        frame_type_(python.frame_type),
        is_own_thread_(layout_.has_frame_objects() && thread == python.thread_state()) {
    const bool has_cframes = layout_.thread_cframe != kAbsent;
    cframe_ = has_cframes ? read_field(frames_, thread + layout_.thread_cframe) : thread;
    frame_ = read_field(frames_, cframe_ + layout_.current_frame);
    if (layout_.cframe_previous != kAbsent) find_outer_call();
  }

  bool is_over() const { return frame_ == 0; }
  bool is_exhausted() const { return steps_ >= 2 * kDeepestMix; }

  Step next() {
    ++steps_;
    if (layout_.has_frame_objects()) return {next_object()};
    const uint64_t frame = frame_;
    const auto owner = read_field<uint8_t>(frames_, frame + layout_.frame_owner);
    frame_ = read_field(frames_, frame + layout_.frame_previous);
    if (layout_.cframe_previous == kAbsent && owner >= kOwnedByLoop) return {{}, frame};
    const Position position{read_field(frames_, frame + layout_.frame_code) & ~kReferenceTag,
                            read_field(frames_, frame + layout_.frame_instruction),
                            owner == kOwnedByGenerator};
    if (outer_cframe_ == 0 || (frame_ != outer_frame_ && frame_ != 0)) return {position};
    const uint64_t anchor = std::exchange(cframe_, outer_cframe_);
    frame_ = outer_frame_;
    find_outer_call();
    return {position, anchor};
  }

 private:
  // These are scattered over the heap, and a system call for each would cost too much. But a live
  // one keeps its caller alive, and a thread's own chain stands still while it reads it.
  Position next_object() {
    Memory direct = Memory::trusting();
    Memory& memory = is_trusted_ ? direct : frames_;
    const uint64_t frame = std::exchange(frame_, 0);
    if (read_field(memory, frame + kObjectType) != frame_type_ ||
        read_field(memory, frame + kReferences) - 1 >= UINT32_MAX) {
      return {};
    }
    is_trusted_ = is_own_thread_;
    frame_ = read_field(memory, frame + layout_.frame_previous);
    return {read_field(memory, frame + layout_.frame_code),
            read_field<uint32_t>(memory, frame + layout_.frame_instruction)};
  }

  void find_outer_call() {
    outer_cframe_ = read_field(frames_, cframe_ + layout_.cframe_previous);
    outer_frame_ =
        outer_cframe_ != 0 ? read_field(frames_, outer_cframe_ + layout_.current_frame) : 0;
  }

  const Layout& layout_;
  Memory& frames_;
  const uint64_t frame_type_;
  const bool is_own_thread_;
  bool is_trusted_ = false;
  uint64_t frame_ = 0, cframe_ = 0, outer_frame_ = 0, outer_cframe_ = 0;
  size_t steps_ = 0;
};

// Builds the mixed stack, innermost first.
class Mixer {
 public:
  Mixer(const Interpreter& python, std::span<const CodeAddress> native,
        std::span<const uint64_t> stack_pointers, bool keeps_innermost)
      : python_(python),
        native_(native),
        stack_pointers_(stack_pointers),
        keeps_innermost_(keeps_innermost) {}

  size_t lines() const { return lines_; }
  std::span<const CodeAddress> mixed() const { return std::span(mixed_).first(size_); }

  void add_line(CodeAddress line) {
    mixed_[size_++] = line;
    ++lines_;
  }

  // The lines since the last call replace the native frame that holds `anchor`. With no anchor,
  // that is the interpreter's next. If the native walk stopped short of it, they follow what there
  // is.
  void end_call(uint64_t anchor) {
    const size_t lines_end = size_;
    while (next_ < native_.size()) {
      const size_t i = next_++;
      const bool holds_anchor =
          i + 1 < native_.size() && stack_pointers_[i] <= anchor && anchor < stack_pointers_[i + 1];
      const bool is_loop = is_interpreter(i) && (anchor == 0 || holds_anchor);
      if ((!is_loop && is_shown(i)) || (i == 0 && keeps_innermost_)) mixed_[size_++] = native_[i];
      if (is_loop || holds_anchor) break;
    }
    std::rotate(mixed_.data() + call_start_, mixed_.data() + lines_end, mixed_.data() + size_);
    call_start_ = size_;
  }

  // For frame objects: an anchor in the loop's next native frame, or 0 if there is none.
  uint64_t next_loop_call() {
    while (next_loop_ + 1 < native_.size()) {
      if (python_.is_loop(native_[next_loop_++])) return stack_pointers_[next_loop_ - 1];
    }
    return 0;
  }

  // The outermost frame always stays, so that stacks with and without Python have one root.
  void add_callers() {
    for (; next_ < native_.size(); ++next_) {
      if (is_shown(next_) || next_ + 1 == native_.size()) mixed_[size_++] = native_[next_];
    }
  }

 private:
  bool is_interpreter(size_t i) const { return module_of(native_[i]) == python_.module; }
  bool is_shown(size_t i) const { return !is_interpreter(i) || !python_.is_only_python; }

  const Interpreter& python_;
  const std::span<const CodeAddress> native_;
  const std::span<const uint64_t> stack_pointers_;
  const bool keeps_innermost_;
  std::array<CodeAddress, 2 * kDeepestMix> mixed_;
  size_t size_ = 0, lines_ = 0, call_start_ = 0, next_ = 0, next_loop_ = 0;
};

// Takes the next frames together, because a system call costs far more than the bytes that it
// moves. Returns the last one's anchor.
uint64_t mix_batch(const Interpreter& python, Cursor& cursor, Mixer& mixer, Moment moment) {
  std::array<Cursor::Step, kBatch> steps;
  std::array<Position, kBatch> distinct;  // Recursion repeats one.
  size_t count = 0, codes = 0;
  while (count < kBatch && !cursor.is_over() && mixer.lines() + count < kDeepestMix) {
    Cursor::Step& step = steps[count++] = cursor.next();
    if (python.layout.has_frame_objects()) step.anchor = mixer.next_loop_call();
    const Position position = step.position;
    if (position.code != 0 && (codes == 0 || position.code != distinct[codes - 1].code)) {
      distinct[codes++] = position;
    }
  }
  CodeHeads heads(python.layout);
  if (moment != Moment::kCall) heads.fetch(std::span(distinct).first(codes));
  size_t at = 0;
  for (const auto& [position, anchor] : std::span(steps).first(count)) {
    if (position.code != 0) {
      if (position.code != distinct[at].code) ++at;
      const void* head =
          moment == Moment::kCall ? reinterpret_cast<const void*>(position.code) : heads[at];
      const auto line = line_at(python, head, position, moment == Moment::kLook);
      if (line) mixer.add_line(*line);
    }
    if (anchor != 0) mixer.end_call(anchor);
  }
  return steps[count - 1].anchor;
}

// The loop makes its frame object current a little after it starts, and until a little before it
// returns.
bool is_loop_without_frame(const Interpreter& python, Cursor cursor,
                           std::span<const CodeAddress> native) {
  if (!python.layout.has_frame_objects() || !python.is_loop(native[0])) return false;
  auto calls =
      std::ranges::count_if(native, [&](CodeAddress code) { return python.is_loop(code); });
  for (; !cursor.is_over() && calls > 0; --calls) cursor.next();
  return calls == 1;
}

}  // namespace

Walk mix(Walk native, std::span<CodeAddress> frames, std::span<const uint64_t> stack_pointers,
         AddressRange stack, Moment moment, std::optional<uint64_t> other_thread) {
  const Interpreter* python = interpreter.load(std::memory_order_acquire);
  if (python == nullptr || native.depth == 0) return native;
  // Another thread may be unloading it, unless this one is running its code.
  const auto is_python = [python](CodeAddress code) { return module_of(code) == python->module; };
  if (python->can_unload && std::ranges::none_of(frames.first(native.depth), is_python))
    return native;
  if (python != loaded_interpreter()) return native;
  const uint64_t thread = other_thread ? *other_thread : python->thread_state();
  if (thread == 0) return native;
  if (native.depth > std::min(kDeepestMix, stack_pointers.size())) return native;
  Memory::Page page;
  Memory chain =
      moment == Moment::kCall ? Memory::trusting() : Memory(stack, stack_pointers[0], &page);
  Cursor cursor(*python, thread, chain);
  Mixer mixer(*python, frames.first(native.depth), stack_pointers,
              moment == Moment::kTickWithAddress);
  if (is_loop_without_frame(*python, cursor, frames.first(native.depth))) mixer.next_loop_call();
  uint64_t anchor = 0;
  while (!cursor.is_over() && !cursor.is_exhausted() && mixer.lines() < kDeepestMix) {
    anchor = mix_batch(*python, cursor, mixer, moment);
  }
  if (mixer.lines() == 0) return native;
  if (anchor == 0) mixer.end_call(0);
  const bool is_whole = cursor.is_over() && anchor != 0;
  if (is_whole) mixer.add_callers();
  const size_t depth = std::min(mixer.mixed().size(), frames.size());
  std::ranges::copy(mixer.mixed().first(depth), frames.begin());
  return {depth, is_whole && depth == mixer.mixed().size() ? native.end : Walk::End::kCut};
}

uint64_t fingerprint() {
  const Interpreter* python = loaded_interpreter();
  const uint64_t thread = python != nullptr ? python->thread_state() : 0;
  if (thread == 0) return 0;
  const Layout& layout = python->layout;
  Memory memory = Memory::trusting();
  uint64_t hash = 1;
  for (Cursor cursor(*python, thread, memory); !cursor.is_over() && !cursor.is_exhausted();) {
    const Position position = cursor.next().position;
    if (position.code == 0) continue;
    // Other code may come to lie at the same address, but hardly with all the same parts.
    uint64_t parts = read_field<uint32_t>(memory, position.code + layout.code_first_line);
    for (const uint16_t part : {layout.code_file, layout.code_name, layout.code_line_table}) {
      parts = parts * 31 + read_field(memory, position.code + part);
    }
    hash = hash_combine(hash_combine(hash, position.code * 31 + parts), position.instruction);
  }
  return hash;
}

std::optional<CodeAddress> caller(bool (*hidden)(std::string_view file)) {
  const Interpreter* python = loaded_interpreter();
  const uint64_t thread = python != nullptr ? python->thread_state() : 0;
  if (thread == 0) return std::nullopt;
  Memory memory = Memory::trusting();
  std::optional<CodeAddress> innermost;
  for (Cursor cursor(*python, thread, memory); !cursor.is_over() && !cursor.is_exhausted();) {
    const Position position = cursor.next().position;
    const auto line = line_at(*python, reinterpret_cast<const void*>(position.code), position);
    if (line && !hidden(function_by_id(function_of(*line)).file)) return line;
    if (!innermost) innermost = line;
  }
  return innermost;
}

}  // namespace hpcprof::stacks::python
