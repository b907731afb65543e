#include "tools/report/model/call_batcher.h"

#include <cstring>

namespace hpcprof::report {
namespace {

// An Access is left out, since its event points into its record.
bool is_batched_operation(char tag) {
  using namespace format;
  return tag == Send::kType.tag() || tag == Post::kType.tag() || tag == Receive::kType.tag() ||
         tag == Completion::kType.tag() || tag == Collective::kType.tag();
}

// The records of the call with which `rest` begins and of its operations, and one byte more. Empty
// if that is past the end, or if the call's record is unusual.
std::string_view bytes_of_call(std::string_view rest) {
  constexpr size_t kMaxBytes = 1024;
  size_t size = 0;
  do {
    // An operation without fields would not count its id from the previous one.
    const auto length = static_cast<int8_t>(size + 1 < rest.size() ? rest[size + 1] : 0);
    if (length <= 0) break;
    size += 2 + static_cast<size_t>(length);
  } while (size < std::min(rest.size(), kMaxBytes) && is_batched_operation(rest[size]));
  return size > 0 && size < rest.size() ? rest.substr(0, size + 1) : "";
}

// For a few words, which a call of memcmp would take longer to compare.
[[gnu::always_inline]] inline bool begins_with(std::string_view text, std::string_view start) {
  constexpr size_t kWord = sizeof(uint64_t);
  if (start.size() < kWord || text.size() < start.size()) return text.starts_with(start);
  const auto is_same = [&](size_t at) { return std::memcmp(&text[at], &start[at], kWord) == 0; };
  for (size_t at = 0; at + kWord < start.size(); at += kWord) {
    if (!is_same(at)) return false;
  }
  return is_same(start.size() - kWord);
}

struct PatternReader {
  const OperationMaker& maker;
  CallBatch::Pattern& pattern;
  std::vector<Operation>& operations;

  void operator()(const format::Call& call) const { pattern.site = maker.call_site(call.site); }
  void operator()(const OperationRecord auto& record) const {
    operations.push_back(maker.of(record, pattern.site));
    ++pattern.operations;
  }
};

}  // namespace

CallBatch& CallBatcher::take(format::Decoder& decoder) {
  constexpr size_t kPassedForEachTried = 16;
  batch_.patterns.clear();
  batch_.operations.clear();
  encodings_.clear();
  encodings_.reserve(kNoPattern);
  by_hash_.fill(kNoPattern);
  calls_.resize(kMaxCalls);

  format::Decoder own = decoder;  // It can stay in registers.
  uint8_t first = kNoPattern, *expected = &first;
  uint32_t operations = 0;
  CallBatch::Call* const begin = calls_.data();
  CallBatch::Call* call = begin;
  for (; call != begin + kMaxCalls; ++call) {
    uint8_t number = *expected;
    if (number == kNoPattern || !begins_with(own.rest(), encodings_[number].bytes)) [[unlikely]] {
      number = *expected = pattern_at(own.rest());
      if (number == kNoPattern) break;
    }
    Encoding& encoding = encodings_[number];
    call->base_id = own.serial();
    if (!own.skip_span(encoding.bytes.size() - 1, encoding.id_step, call->span.begin_ns,
                       call->span.end_ns))
      break;
    CallBatch::Pattern& pattern = batch_.patterns[number];
    ++pattern.calls;
    call->pattern = number;
    call->operations_before = std::exchange(operations, operations + pattern.operations);
    expected = &encoding.next;
  }
  decoder = own;
  batch_.calls = {begin, call};
  if (batch_.calls.size() <= 2 * batch_.patterns.size())
    calls_to_pass_ = kPassedForEachTried * (batch_.calls.size() + 1);
  return batch_;
}

[[gnu::noinline]] uint8_t CallBatcher::pattern_at(std::string_view rest) {
  const std::string_view bytes = rest.starts_with(kCallTag) ? bytes_of_call(rest) : "";
  if (bytes.empty()) return kNoPattern;
  uint8_t& known = by_hash_[std::hash<std::string_view>()(bytes) % by_hash_.size()];
  if (known == kNoPattern || encodings_[known].bytes != bytes) known = add_pattern(bytes);
  return known;
}

[[gnu::flatten]] uint8_t CallBatcher::add_pattern(std::string_view bytes) {
  constexpr std::string_view kAnySpan("\0\0", 2);
  if (encodings_.size() == kNoPattern) return kNoPattern;
  CallBatch::Pattern pattern{.first_operation = static_cast<uint32_t>(batch_.operations.size())};
  format::Decoder decoder({bytes.substr(0, bytes.size() - 1), kAnySpan});
  if (!decoder.for_each(PatternReader{maker_, pattern, batch_.operations}) ||
      definitions_.roles[pattern.site] != Role::kCommunication)
    return kNoPattern;
  batch_.patterns.push_back(pattern);
  encodings_.push_back({bytes, decoder.serial()});
  return static_cast<uint8_t>(encodings_.size() - 1);
}

}  // namespace hpcprof::report
