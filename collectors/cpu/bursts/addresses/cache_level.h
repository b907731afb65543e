// A set-associative cache with least-recently-used replacement, and what a burst finds out about
// it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/format/cache_records.h"

namespace hpcprof::bursts {

constexpr uint64_t kLineBytes = 64;

// Only the address within a page is the same in virtual and in physical memory. So a line's colour,
// its place in its page, chooses among the sets, and the rest of its address is hashed.
constexpr uint32_t kColours = 4096 / kLineBytes;

class CacheSets {
 public:
  struct Outcome {
    uint32_t way;       // Where the line is now, among all ways of all sets.
    uint32_t last_use;  // By clock(); 0 for a miss.
    bool is_dirtied;    // It was clean, so it will have to be written back.
  };

  CacheSets(uint32_t sets, uint32_t ways)
      : ways_(ways), tags_(size_t{sets} * ways), stamps_(tags_.size()) {}

  // `likely_way` is tried first, and may be any.
  Outcome access(uint32_t set, uint64_t line, bool is_store, uint32_t likely_way) {
    const auto tag = static_cast<uint32_t>(~(line / kColours));
    const uint32_t first = set * ways_;
    uint32_t way = likely_way;
    if (way - first >= ways_ || tags_[way] != tag) {
      way = first + ways_;
      for (uint32_t other = first; other < first + ways_; ++other)
        way = tags_[other] == tag ? other : way;
    }
    uint32_t stamp = 0;
    if (way < first + ways_) {
      stamp = stamps_[way];
    } else {
      uint64_t oldest = UINT64_MAX;
      for (way = first; way < first + ways_; ++way) {
        oldest = std::min(oldest, uint64_t{stamps_[way]} << 32 | way);
      }
      way = static_cast<uint32_t>(oldest);
      tags_[way] = tag;
    }
    stamps_[way] = ++clock_ << 1 | (stamp & 1) | (is_store ? 1 : 0);
    return {way, stamp >> 1, is_store && (stamp & 1) == 0};
  }

  // The number of accesses since it was cleared, which must stay below 2^31.
  uint32_t clock() const { return clock_; }
  uint32_t lines() const { return static_cast<uint32_t>(tags_.size()); }
  void clear();

 private:
  uint32_t ways_, clock_ = 0;
  std::vector<uint32_t> tags_;
  std::vector<uint32_t> stamps_;  // Twice the clock at the last use, plus 1 if the line is dirty.
};

// L2 or L3, of which a sixteenth of the sets are simulated.
//
// A burst does not know what the cache held before it, so a line's first touch is neither a hit nor
// a miss. Either the burst goes on until it has touched more lines than the cache holds, and counts
// from there. Or it finds that the program's data fit: the sets keep their lines from burst to
// burst, and later bursts keep coming back to those lines.
class SampledLevel {
 public:
  static constexpr int kSamplingBits = 4;
  static constexpr uint64_t kBytesForEachLine = kLineBytes << kSamplingBits;

  // The multiplier spreads the lines of an array evenly, also at every power-of-two stride.
  static uint64_t hash_of(uint64_t line) { return line * 0x6e78dde6e5fd29f0; }
  static bool is_sampled(uint64_t line) { return hash_of(line) >> (64 - kSamplingBits) == 0; }

  SampledLevel(uint64_t bytes, uint64_t least_patience);

  struct Outcome {
    uint32_t distance;  // In accesses since the line's last; 0 for a miss.
    bool is_recurring;  // Only an earlier burst had touched it.
    bool is_dirtied;
  };
  Outcome access(uint64_t line, bool is_store) {
    const auto spread = static_cast<uint32_t>(hash_of(line) >> (32 - kSamplingBits));
    const auto group = static_cast<uint32_t>(uint64_t{spread} * groups_ >> 32);
    const auto found = sets_.access(group * kColours + line % kColours, line, is_store, last_way_);
    last_way_ = found.way;
    const bool is_miss = found.last_use == 0;
    const bool is_recurring = !is_miss && found.last_use <= burst_.begin_clock;
    burst_.misses += is_miss ? 1 : 0;
    burst_.recurring += is_recurring ? 1 : 0;
    return {is_miss ? 0 : sets_.clock() - found.last_use, is_recurring, found.is_dirtied};
  }

  uint32_t lines() const { return sets_.lines(); }

  // A loop's misses may come in waves, and a count that began or ended at a fixed number of lines
  // would lock on to them. So the burst counts from `lead` times the cache's lines, for `length`
  // times more, and the caller chooses both at random.
  void begin_burst(double lead, double length);

  // Called whenever the burst has come to `words` of trace. Returns true at the one call from which
  // on the level has overflowed.
  bool note_progress(uint64_t words);
  bool has_overflowed() const { return burst_.overflow_words != 0; }

  // Whether all lines that any burst has touched fit together.
  bool has_always_fit() const { return has_always_fit_; }

  // How many different lines that is, after a burst that found them resident.
  uint64_t held_lines() const { return held_; }

  // Whether the burst may end.
  bool has_seen_enough() const;

  format::CacheState end_burst();

 private:
  struct Burst {
    uint32_t begin_clock = 0;
    uint64_t overflow_lines = 0, last_lines = 0;
    uint64_t misses = 0, recurring = 0;
    uint64_t words = 0, overflow_words = 0;
    uint64_t grown_lines = 0, grown_words = 0;  // When it last came to many new lines.

    uint64_t lines() const { return misses + recurring; }
    bool is_familiar() const { return misses <= lines() / 10 + 2; }
    bool is_quiet_for(uint64_t times) const { return words - grown_words >= times * grown_words; }
  };

  bool is_resident() const;

  const uint32_t groups_;  // Of sets, one of each colour.
  const uint64_t least_patience_;
  CacheSets sets_;
  uint32_t last_way_ = 0;
  Burst burst_;
  uint64_t held_ = 0;  // The misses since the sets were cleared.
  uint64_t unproven_ =
      0;               // The lines that have to be used again before the data count as resident.
  uint64_t patience_;  // How many times as long as it found new lines a burst waits for more.
  bool was_settled_ = true, has_always_fit_ = true;
};

}  // namespace hpcprof::bursts
