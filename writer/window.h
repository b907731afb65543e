// When recording is on: --delay, --duration and --capture-range.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/options.h"

namespace hpcprof {

class Window {
 public:
  static constexpr uint64_t kNever = UINT64_MAX;

  Window(const Options& options, uint64_t start_ns)
      : earliest_ns_(start_ns + options.delay_ns),
        duration_ns_(options.duration_ns),
        needs_request_(options.capture_pcontrol) {
    if (!is_limited(options)) end_ns_ = kNever;
  }

  static bool is_limited(const Options& options) {
    return options.delay_ns != 0 || options.duration_ns != 0 || options.capture_pcontrol;
  }

  bool is_open() const { return end_ns_ == kNever; }
  bool is_over() const { return !is_open() && end_ns_ >= latest_ns_; }

  bool should_be_open(uint64_t now_ns, bool requested) const {
    return now_ns >= earliest_ns_ && now_ns < latest_ns_ && (requested || !needs_request_);
  }

  void toggle(uint64_t now_ns) {
    if (is_open()) {
      end_ns_ = now_ns;
      return;
    }
    begin_ns_ = now_ns;
    end_ns_ = kNever;
    if (duration_ns_ != 0) latest_ns_ = std::min(latest_ns_, now_ns + duration_ns_);
  }

  // When the clock alone will next change should_be_open.
  uint64_t next_change(uint64_t now_ns) const {
    return now_ns < earliest_ns_ ? earliest_ns_ : is_open() ? latest_ns_ : kNever;
  }

  // Cuts a span down to the latest time that recording was on. False if nothing is left.
  bool clip(uint64_t& begin_ns, uint64_t& end_ns) const {
    if (begin_ns >= end_ns_ || end_ns < begin_ns_) return false;
    begin_ns = std::max(begin_ns, begin_ns_);
    end_ns = std::min(end_ns, end_ns_);
    return true;
  }

 private:
  uint64_t earliest_ns_, latest_ns_ = kNever, duration_ns_;
  bool needs_request_;
  uint64_t begin_ns_ = 0, end_ns_ = 0;
};

}  // namespace hpcprof
