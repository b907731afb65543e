#include "common/base/units.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <string>

#include "common/base/text.h"

namespace hpcprof {
namespace {

struct Unit {
  std::string_view name;
  uint64_t scale;
};

constexpr Unit kTimeUnits[] = {{"", kSecond},        {"ns", 1},
                               {"us", kMicrosecond}, {"µs", kMicrosecond},
                               {"μs", kMicrosecond}, {"ms", kMillisecond},
                               {"s", kSecond},       {"sec", kSecond},
                               {"m", 60 * kSecond},  {"min", 60 * kSecond},
                               {"h", 3600 * kSecond}};

constexpr Unit kSizeUnits[] = {{"", 1},
                               {"b", 1},
                               {"k", 1ULL << 10},
                               {"kb", 1ULL << 10},
                               {"kib", 1ULL << 10},
                               {"m", 1ULL << 20},
                               {"mb", 1ULL << 20},
                               {"mib", 1ULL << 20},
                               {"g", 1ULL << 30},
                               {"gb", 1ULL << 30},
                               {"gib", 1ULL << 30},
                               {"t", 1ULL << 40},
                               {"tb", 1ULL << 40},
                               {"tib", 1ULL << 40}};

// Takes digits with a point and an exponent, if any. The library's from_chars would bring in libm.
std::optional<double> take_decimal(std::string_view& text) {
  constexpr int kLargestExponent = 300;
  const auto take = [&](std::string_view letters) {
    const bool is_there = !text.empty() && letters.find(text[0]) != std::string_view::npos;
    if (is_there) text.remove_prefix(1);
    return is_there;
  };
  double number = 0;
  const auto take_digits = [&] {
    int count = 0;
    for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1), ++count)
      number = 10 * number + (text[0] - '0');
    return count;
  };
  const int whole_digits = take_digits(), decimals = take(".") ? take_digits() : 0;
  if (whole_digits + decimals == 0) return std::nullopt;
  int exponent = 0;
  if (take("eE")) {
    take("+");
    const auto [rest, error] = std::from_chars(text.begin(), text.end(), exponent);
    if (error != std::errc{} ||
        exponent != std::clamp(exponent, -kLargestExponent, kLargestExponent))
      return std::nullopt;
    text = {rest, text.end()};
  }
  exponent -= decimals;
  double power = 1;
  for (int i = 0; i < std::max(exponent, -exponent); ++i) power *= 10;
  return exponent < 0 ? number / power : number * power;
}

// A non-negative number followed by one of `units`.
std::optional<uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  constexpr double kLargest = 1e18;
  text = trim(text);
  const std::optional<double> number = take_decimal(text);
  if (!number) return std::nullopt;
  const std::string name = lower(trim(text));
  if (number == 0 && name.empty()) return 0;
  for (const Unit& unit : units) {
    const double scaled = *number * static_cast<double>(unit.scale) + 0.5;
    if (unit.name == name && scaled <= kLargest) return static_cast<uint64_t>(scaled);
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> parse_count(std::string_view text) {
  text = trim(text);
  uint64_t count = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || rest != text.end()) return std::nullopt;
  return count;
}

std::optional<uint64_t> parse_time(std::string_view text, BareNumber bare) {
  return parse_quantity(text, std::span(kTimeUnits).subspan(bare == BareNumber::kRefused ? 1 : 0));
}

std::optional<uint64_t> parse_size(std::string_view text) {
  return parse_quantity(text, kSizeUnits);
}

std::optional<RankSet> RankSet::parse(std::string_view text) {
  RankSet set;
  if (lower(trim(text)) == "all") return set;
  for (const std::string_view piece : split(text, ',')) {
    const size_t dash = piece.find('-');
    const auto first = parse_count(piece.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_count(piece.substr(dash + 1));
    if (!first || !last || *first > *last || *last > INT32_MAX) return std::nullopt;
    set.ranges_.emplace_back(*first, *last);
  }
  if (set.ranges_.empty()) return std::nullopt;
  return set;
}

bool RankSet::contains(int64_t rank) const {
  return is_all() || std::any_of(ranges_.begin(), ranges_.end(), [rank](const auto& range) {
           return range.first <= rank && rank <= range.second;
         });
}

int64_t RankSet::lowest() const {
  return is_all() ? 0 : std::min_element(ranges_.begin(), ranges_.end())->first;
}

}  // namespace hpcprof
