// Keeps the names that a program makes up, of ranges, kernels and files, within --max-size.
//
// The program's threads define names much faster than the recording thread hears of them. So they
// charge each name here, at more than it can take, against a ceiling that the recording thread
// sets. All of it is safe in a signal handler.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace hpcprof {

class NameBudget {
 public:
  explicit NameBudget(uint64_t ceiling) : ceiling_(ceiling) {}

  // For a new name that will have so many `totals` in a flush. After one refusal all are refused,
  // or a name's events could be split between its own row and that of the merged names.
  bool admit(uint64_t name_bytes, uint64_t totals = 1) {
    const uint64_t cost = 2 * (kDefinitionBytes + name_bytes) + totals * kOwedBytes;
    if (is_closed_ || (charged_ += cost) > ceiling_) return !(is_closed_ = true);
    owed_ += totals * kOwedBytes;
    return true;
  }

  uint64_t charged() const { return charged_; }
  void set_ceiling(uint64_t ceiling) { ceiling_ = ceiling; }

  // What the file must keep free, since any name may be in the next flush and in the final one. A
  // name has a total in each thread that uses it, and `totals` counts those that are known.
  uint64_t owed(uint64_t totals) const { return std::max(owed_.load(), totals * kOwedBytes); }

 private:
  static constexpr uint64_t kDefinitionBytes = 16, kOwedBytes = 48;

  std::atomic<uint64_t> ceiling_, charged_ = 0, owed_ = 0;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace hpcprof
