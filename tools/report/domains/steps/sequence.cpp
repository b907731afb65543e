#include "tools/report/domains/steps/sequence.h"

#include <cstdlib>

namespace hpcprof::report::stepping {

const Stack* Stacks::of_frame(uint32_t frame) {
  const Stack*& known = by_frame_.obtain(frame);
  if (known != nullptr) return known;
  Stack stack;
  for (; definitions_.is_frame(frame) && stack.size() < kMaxStackDepth;
       frame = definitions_.caller_of(frame)) {
    const format::Frame& next = definitions_.frames[frame];
    const SourceLocation& place = symbols.place(definitions_, next.module, next.address);
    for (size_t i = place.functions.size(); i-- > 0;) {
      if (place.functions[i] == kOwnCode) continue;
      const std::string& line = place.line_in(i);
      stack.push_back(
          {place.functions[i],
           line.empty() ? next.address : std::strtoull(&line[line.rfind(':') + 1], nullptr, 10)});
    }
  }
  std::ranges::reverse(stack);
  return known = &*stacks_.insert(std::move(stack)).first;
}

Sequence Sequence::part(size_t begin, size_t end) const {
  Sequence part = *this;
  part.events = events.subspan(begin, end - begin);
  if (begin > 0) part.time.begin_ns = events[begin - 1].end_ns;
  if (end < events.size()) {
    part.time.end_ns = events[end].begin_ns;
    part.is_open = false;
  }
  return part;
}

std::span<const Tick> Sequence::ticks_in(Interval span) const {
  const auto first = std::ranges::lower_bound(ticks, span.begin_ns, {}, &Tick::time_ns);
  return {first, std::ranges::lower_bound(first, ticks.end(), span.end_ns, {}, &Tick::time_ns)};
}

std::vector<uint32_t> presence_in(const Sequence& sequence, const Cuts& cuts) {
  std::vector<uint32_t> presence(sequence.symbols.size()), last(presence.size());
  for (uint32_t next = 1; next < cuts.size(); ++next) {
    for (uint32_t at = cuts[next - 1]; at < cuts[next]; ++at) {
      const Symbol symbol = sequence.events[at].symbol;
      presence[symbol] += std::exchange(last[symbol], next) != next ? 1 : 0;
    }
  }
  return presence;
}

uint64_t quantile(const std::vector<uint64_t>& all, double share) {
  constexpr size_t kMaxExact = 1 << 16;
  if (all.empty()) return 0;
  std::vector<uint64_t> values = thinned(all, kMaxExact);
  const auto nth =
      values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

}  // namespace hpcprof::report::stepping
