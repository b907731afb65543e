#include "collectors/cpu/bursts/addresses/cache_model.h"

#include <bit>
#include <utility>

#include "collectors/cpu/bursts/addresses/dependences.h"
#include "common/base/hash.h"

namespace hpcprof::bursts {
namespace {

using format::CacheState;

// In words of trace: L1 sees the start of each period, and the first part of that only warms it.
constexpr uint64_t kL1Period = 768 << 10, kL1Piece = 24 << 10, kL1Warming = 8 << 10;
constexpr uint64_t kLeastWords = 30 << 10;
constexpr size_t kSlice = 4 << 10;  // The words that are replayed before the caches are looked at.

constexpr uint64_t kSampledBytes = SampledLevel::kBytesForEachLine;

// Calls `visit(address, size)` for each range of a wide entry. Returns the bytes that it asked for,
// which its block does not count.
uint64_t for_each_range(const AccessSite& site, const uint64_t* entry, const auto& visit) {
  using Shape = AccessSite::Shape;
  const Address address = address_in(entry[0]);
  if (site.words == 1) return 0;
  if (site.shape == Shape::kRepeated) {
    constexpr uint64_t kMostElements = 16 << 20;
    const uint64_t size = std::min(entry[1], kMostElements) * site.size;
    if (size != 0) visit(address, size);
    return size;
  }
  const uint64_t lanes = entry[1] & ~uint64_t{0} >> (64 - site.lanes);
  const uint64_t size = uint64_t{site.size} * static_cast<uint64_t>(std::popcount(lanes));
  if (site.shape == Shape::kMasked && lanes != 0) {
    visit(address + uint64_t{site.size} * static_cast<uint64_t>(std::countr_zero(lanes)), size);
  }
  for (uint64_t rest = site.shape == Shape::kGathered ? lanes : 0; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const uint64_t index =
        site.index_bytes == 8
            ? entry[2 + lane]
            : static_cast<uint64_t>(static_cast<int32_t>(entry[2 + lane / 2] >> lane % 2 * 32));
    visit(address_in(address + index * site.scale), site.size);
  }
  return size;
}

// The first entries of `trace`, with about `words` words.
Trace front_of(Trace trace, size_t words, const TracedCode& code, bool has_wide_entries) {
  if (!has_wide_entries || trace.size() <= words) return trace.first(std::min(words, trace.size()));
  size_t end = 0;
  while (end < words) end += is_wide(trace[end]) ? code.sites[site_in(trace[end])].words : 1;
  return trace.first(end);
}

// Counts the runs of up to 64 entries, while none is wide. Returns how many, and a bit for each
// whose line is sampled. This is a third of a burst's time, so no branch or store in it depends on
// a hash.
std::pair<size_t, uint64_t> sift(Trace trace, uint32_t* runs) {
  constexpr size_t kGroup = 8;
  size_t count = 0;
  uint64_t sampled = 0;
  for (; count < 64 && count + kGroup <= trace.size(); count += kGroup) {
    uint64_t entries[kGroup], any = 0, bits = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i) any |= entries[i] = trace[count + i];
    if (is_wide(any)) break;
#pragma GCC unroll 8
    for (size_t i = kGroup; i-- > 0;) {
      bits += bits + (SampledLevel::is_sampled(address_in(entries[i]) / kLineBytes) ? 1 : 0);
      ++runs[entries[i] >> kAddressBits];
    }
    sampled |= bits << count;
  }
  return {count, sampled};
}

uint64_t weight_of(const BlockItem& item) {
  return item.traffic[0].asked + item.traffic[1].asked + item.traffic[2].asked +
         8 * (item.traffic[1].filled + item.chains.instructions);
}

}  // namespace

CacheModel::CacheModel(const CacheSizes& sizes)
    : sizes_(sizes),
      l1_(kColours,
          static_cast<uint32_t>(std::max<uint64_t>(sizes[kL1] / kLineBytes / kColours, 1))),
      l2_(sizes[kL2], 8),
      l3_(sizes[kL3], 1),
      l1_lines_(l1_.lines()) {}

void CacheModel::forget_code() {
  states_.clear();
  runs_.clear();
  item_numbers_.clear();
  settlings_.clear();
}

// Sets fill unevenly, so a little more than a cache's lines are needed to fill all of them. Where
// data stream through L3, short bursts tell the rest, so a long one only has to show that.
void CacheModel::begin_burst(uint64_t seed) {
  const auto between = [&seed](double least, double most) {
    seed = hash_combine(seed, 1);
    return least + (most - least) * static_cast<double>(seed % 1024) / 1024;
  };
  l2_.begin_burst(between(1.1, 1.8), between(1, 2));
  l3_.begin_burst(between(1.1, 1.3), is_streaming_ ? between(0.4, 0.7) : between(1.5, 2.5));
  if (l1_.clock() >= 1U << 29) l1_.clear();
  words_ = 0;
  counts_l1_ = false;
}

void CacheModel::add_item(uint32_t block) {
  items_.emplace_back().first = block;
  item_numbers_[block] = static_cast<uint32_t>(items_.size());
}

inline void CacheModel::access_l1(SiteState& state, const AccessSite& site, Address address,
                                  uint64_t size, format::BlockTraffic& sums) {
  if (site.bypasses_caches) {
    sums.written_back += size;
    return;
  }
  for (const Address end = address + size; address < end;) {
    const uint64_t line = address / kLineBytes, offset = address % kLineBytes;
    const uint64_t bytes = std::min(end - address, kLineBytes - offset);
    address += bytes;
    const auto found = l1_.access(line % kColours, line, site.is_store, state.way);
    state.way = found.way;
    L1Line& held = l1_lines_[found.way];
    if (found.is_dirtied) sums.written_back += kLineBytes;
    if (found.last_use != 0) {
      ++sums.hits;
      sums.distances += (l1_.clock() - found.last_use) * kLineBytes;
    } else {
      if (held.filler != 0) {
        format::BlockTraffic& filler = items_[held.filler - 1].second.traffic[kL1];
        filler.evicted += kLineBytes;
        filler.used += static_cast<uint64_t>(std::popcount(held.used));
      }
      held = {0, counts_l1_ ? item_numbers_[site.block] : 0};
      // Prefetchers follow neighbouring lines, and steady strides within a page.
      const auto step = static_cast<int64_t>(line - std::exchange(state.line, line));
      const int64_t change = step - std::exchange(state.step, step);
      const bool is_foreseen =
          std::abs(step) <= 4 || (std::abs(change) <= 1 && std::abs(step) < kColours);
      state.irregularity = std::clamp(state.irregularity + (is_foreseen ? -1 : 1), -16, 16);
      sums.filled += kLineBytes;
      if (state.irregularity > 0) sums.scattered += kLineBytes;
    }
    held.used |= ~uint64_t{0} >> (kLineBytes - bytes) << offset;
  }
}

void CacheModel::replay_l1(Trace trace, const TracedCode& code) {
  const bool counts = words_ % kL1Period >= kL1Warming;
  if (!counts || !counts_l1_) std::ranges::fill(l1_lines_, L1Line{});
  counts_l1_ = counts;
  format::BlockTraffic uncounted;
  for (size_t at = 0; at < trace.size();) {
    const AccessSite& site = code.sites[site_in(trace[at])];
    SiteState& state = states_[site_in(trace[at])];
    format::BlockTraffic& sums = counts ? item_of(site.block).traffic[kL1] : uncounted;
    sums.asked += site.asked;
    if (site.shape == AccessSite::Shape::kPlain) {
      access_l1(state, site, address_in(trace[at++]), site.size, sums);
      continue;
    }
    sums.asked += for_each_range(site, &trace[at], [&](Address address, uint64_t size) {
      access_l1(state, site, address, size, sums);
    });
    at += site.words;
  }
}

// L3 sees what misses L2, and the lines that L2 will write back.
void CacheModel::access_outer(uint32_t number, const AccessSite& site, uint64_t line) {
  auto& traffic = item_of(site.block).traffic;
  const auto count = [&](format::BlockTraffic& sums, const SampledLevel::Outcome& found) {
    if (found.is_dirtied) sums.written_back += kSampledBytes;
    if (found.is_recurring) sums.recurring += kSampledBytes;
    if (found.distance != 0) {
      ++sums.hits;
      sums.distances += found.distance * kSampledBytes;
      return;
    }
    sums.filled += kSampledBytes;
    if (states_[number].irregularity > 0) sums.scattered += kSampledBytes;
  };
  if (site.bypasses_caches) {
    for (const Level level : {kL2, kL3}) {
      traffic[level].written_back += uint64_t{site.size} << SampledLevel::kSamplingBits;
    }
    return;
  }
  const auto in_l2 = l2_.access(line, site.is_store);
  count(traffic[kL2], in_l2);
  if (in_l2.distance != 0 && !in_l2.is_dirtied) return;
  const auto in_l3 = l3_.access(line, site.is_store);
  count(traffic[kL3], in_l3);
  l3_misses_ += in_l3.distance == 0 ? 1 : 0;
  far_hits_ += in_l2.distance == 0 && in_l3.distance > l2_.lines() ? 1 : 0;
}

void CacheModel::replay_outer(Trace trace, const TracedCode& code) {
  const auto take = [&](uint64_t entry) {
    const AccessSite& site = code.sites[site_in(entry)];
    if (site.size != 0) access_outer(site_in(entry), site, address_in(entry) / kLineBytes);
  };
  for (size_t at = 0; at < trace.size();) {
    const auto [count, sampled] = sift(trace.subspan(at), runs_.data());
    for (uint64_t rest = sampled; rest != 0; rest &= rest - 1)
      take(trace[at + std::countr_zero(rest)]);
    at += count;
    if (count != 0) continue;
    const uint32_t number = site_in(trace[at]);
    const AccessSite& site = code.sites[number];
    ++runs_[number];
    if (site.words == 1) {
      if (SampledLevel::is_sampled(address_in(trace[at]) / kLineBytes)) take(trace[at]);
      ++at;
      continue;
    }
    const uint64_t asked = for_each_range(site, &trace[at], [&](Address address, uint64_t size) {
      for (uint64_t line = address / kLineBytes; line * kLineBytes < address + size; ++line) {
        if (SampledLevel::is_sampled(line)) access_outer(number, site, line);
      }
    });
    for (const Level level : {kL2, kL3}) item_of(site.block).traffic[level].asked += asked;
    at += site.words;
  }
}

void CacheModel::add_runs(const TracedCode& code) {
  for (size_t number = 0; number < runs_.size(); ++number) {
    if (runs_[number] == 0) continue;
    const AccessSite& site = code.sites[number];
    const uint64_t asked = uint64_t{std::exchange(runs_[number], 0)} * site.asked;
    for (const Level level : {kL2, kL3}) item_of(site.block).traffic[level].asked += asked;
  }
}

void CacheModel::count_from_now(Level level, const TracedCode& code) {
  add_runs(code);
  for (auto& [block, item] : items_) item.traffic[level] = {};
  if (level == kL3) far_hits_ = l3_misses_ = 0;
}

void CacheModel::replay(Trace trace, const TracedCode& code) {
  for (size_t number = runs_.size(); number < code.sites.size(); ++number) {
    has_wide_entries_ = has_wide_entries_ || code.sites[number].words > 1;
  }
  states_.resize(code.sites.size());
  runs_.resize(code.sites.size());
  item_numbers_.resize(code.blocks.size());
  settlings_.resize(code.blocks.size());
  while (!trace.empty()) {
    const Trace slice = front_of(trace, kSlice, code, has_wide_entries_);
    trace = trace.subspan(slice.size());
    if (words_ % kL1Period < kL1Piece) {
      replay_l1(slice, code);
      if (words_ / kSlice % 2 == 0)
        add_chains(
            slice, code, [this](uint32_t block) -> auto& { return item_of(block).chains; });
    }
    replay_outer(slice, code);
    words_ += slice.size();
    // What L3 is asked for is known only once L2 has settled.
    const bool has_l2_overflowed = l2_.note_progress(words_);
    if (has_l2_overflowed) count_from_now(kL2, code);
    if (l3_.note_progress(words_) || has_l2_overflowed) count_from_now(kL3, code);
  }
}

bool CacheModel::has_seen_enough(bool of_l3) const {
  return words_ >= kLeastWords && l2_.has_seen_enough() && (!of_l3 || l3_.has_seen_enough());
}

void CacheModel::DistanceBound::apply(format::BlockTraffic& sums, uint64_t resident_bytes) {
  const uint64_t given = std::min(found, most);
  found += sums.distances;
  most += sums.hits * resident_bytes;
  sums.distances = std::min(found, most) - given;
}

format::AddressBurst CacheModel::end_burst(const TracedCode& code, std::vector<BlockItem>& items) {
  format::AddressBurst burst{.l1_bytes = sizes_[kL1],
                             .l2_bytes = sizes_[kL2],
                             .l3_bytes = sizes_[kL3],
                             .l2 = l2_.end_burst(),
                             .l3 = l3_.end_burst()};
  constexpr uint64_t kLeastLinesToTell = 128;
  if (burst.l3 == CacheState::kOverflowed && l3_misses_ + far_hits_ < kLeastLinesToTell) {
    burst.l3 = CacheState::kUnsettled;
  }
  if (burst.l3 == CacheState::kOverflowed) {
    is_streaming_ = far_hits_ <= l3_misses_ / 10;
    if (is_streaming_) burst.l3 = CacheState::kStreaming;
  }
  if (burst.l2 == CacheState::kUnsettled) burst.l3 = CacheState::kUnsettled;
  const bool fits_l2 = burst.l2 == CacheState::kResident || burst.l2 == CacheState::kQuiet;
  if (fits_l2 && burst.l3 != CacheState::kResident) burst.l3 = burst.l2;
  add_runs(code);
  items.clear();
  // Enough is about ten milliseconds of bursts, or ten short ones; fewer if all of them hit.
  constexpr uint64_t kEnoughWords = 3'000'000, kWordsForEachBurst = kEnoughWords / 10;
  uint64_t asked = 0, known_to_l2 = 0, known_to_l3 = 0;
  for (auto& [block, item] : items_) {
    const uint64_t bytes = item.traffic[kL3].asked;
    asked += bytes;
    Settling& settling = settlings_[block];
    if (burst.l2 != CacheState::kUnsettled && bytes != 0)
      settling.l2_words += words_ + (fits_l2 ? 3 : 1) * kWordsForEachBurst;
    if (burst.l3 != CacheState::kUnsettled && bytes != 0) settling.has_l3 = true;
    known_to_l2 += settling.l2_words >= kEnoughWords ? bytes : 0;
    known_to_l3 += settling.has_l3 ? bytes : 0;
    item_numbers_[block] = 0;
    item.code = code.blocks[block].code;
    for (const auto& [level, state] : {std::pair{kL2, burst.l2}, {kL3, burst.l3}}) {
      format::BlockTraffic& sums = item.traffic[level];
      const SampledLevel& cache = level == kL2 ? l2_ : l3_;
      if (state == CacheState::kResident) {
        settling.bounds[level - kL2].apply(sums, cache.held_lines() * kSampledBytes);
      }
      // Where all data fit, the few lines that no burst had seen yet were hits too.
      const bool fits = state == CacheState::kResident && cache.has_always_fit();
      if (fits || state == CacheState::kQuiet) sums.filled = sums.scattered = sums.written_back = 0;
      if (burst.l2 == CacheState::kUnsettled) sums = {};
    }
    items.push_back(item);
  }
  items_.clear();
  is_code_new_ = {known_to_l2 <= asked / 2, known_to_l3 <= asked / 2};
  std::ranges::sort(items, std::greater(), weight_of);
  constexpr uint64_t kLeastPart = 500;
  while (!items.empty() && (items.size() > kMaxBlockItems ||
                            weight_of(items.back()) <= weight_of(items.front()) / kLeastPart)) {
    items.pop_back();
  }
  return burst;
}

}  // namespace hpcprof::bursts
