// Works a value out along a stack, from its root to a frame, and keeps it for each frame on the
// way. A process may have millions of frames, so a value should take only a few bytes.
#pragma once

#include <vector>

#include "tools/report/input/process.h"

namespace hpcprof::report {

template <class Value>
class StackFold {
 public:
  // The values are those above a stack that reaches its thread's start, and above any other.
  explicit StackFold(const Definitions& definitions, Value complete = {}, Value cut = {})
      : definitions_(definitions), complete_(complete), cut_(cut) {}

  // `enter(frame, value)` turns a caller's value into its callee's.
  Value of(uint32_t frame, const auto& enter) {
    const auto& frames = definitions_.frames;
    values_.resize(frames.slots());
    is_known_.resize(frames.slots());
    for (; definitions_.is_frame(frame) && !is_known_[frames.slot_of(frame)];
         frame = definitions_.caller_of(frame)) {
      unknown_.push_back(frames.slot_of(frame));
    }
    Value value = frame == format::kCompleteRoot ? complete_ : cut_;
    if (definitions_.is_frame(frame)) value = values_[frames.slot_of(frame)];
    for (; !unknown_.empty(); unknown_.pop_back()) {
      enter(frames.at(unknown_.back()), value);
      values_[unknown_.back()] = value;
      is_known_[unknown_.back()] = true;
    }
    return value;
  }

 private:
  const Definitions& definitions_;
  const Value complete_, cut_;
  std::vector<Value> values_;  // By the frame's slot, like the next.
  std::vector<bool> is_known_;
  std::vector<uint32_t> unknown_;  // Slots, innermost first.
};

}  // namespace hpcprof::report
