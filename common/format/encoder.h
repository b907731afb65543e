// Turns records into the payload of one chunk. common/format/decoder.h is its mirror.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "common/format/chunk.h"
#include "common/format/record_traits.h"
#include "common/format/varint.h"

namespace hpcprof::format {

// Writes records where there is known to be room.
class RecordCursor {
 public:
  template <class Record>
  void add(const Record& record) {
    add_times(record);
    unsigned char* const length = put_varint(fields_, Record::kType.tag());
    unsigned char* out = length + 1;
    Record::fields(record,
                   [&](auto, const auto& value, auto... how) { out = put(out, value, how...); });
    fields_ = put_length(length, out);
  }

 private:
  friend class Encoder;

  static uint64_t difference(uint64_t value, uint64_t base) {
    return zigzag(static_cast<int64_t>(value - base));
  }

  template <class Record>
  void add_times(const Record& record) {
    if constexpr (Record::kType.timing == Timing::kTick) {
      const uint64_t now_us = record.time_ns / 1000;
      times_ = put_varint(times_, difference(now_us, tick_us_));
      tick_us_ = now_us;
    } else if constexpr (Record::kType.timing == Timing::kSpan) {
      unsigned char* const out = put_varint(times_, difference(record.begin_ns, span_end_ns_));
      times_ = put_varint(out, record.end_ns - record.begin_ns);
      span_end_ns_ = record.end_ns;
    }
  }

  template <class Value>
  static unsigned char* put(unsigned char* out, const Value& value) {
    if constexpr (std::is_same_v<Value, std::string>) {
      return std::copy(value.begin(), value.end(), put_varint(out, value.size()));
    } else if constexpr (std::is_same_v<Value, std::vector<int32_t>>) {
      out = put_varint(out, value.size());
      int64_t previous = 0;
      for (const int32_t item : value) {
        out = put_varint(out, zigzag(item - previous));
        previous = item;
      }
      return out;
    } else if constexpr (std::is_signed_v<Value>) {
      return put_varint(out, zigzag(value));
    } else {
      return put_varint(out, static_cast<uint64_t>(value));
    }
  }

  unsigned char* put(unsigned char* out, uint64_t value, Serial /*how*/) {
    const uint64_t stored = difference(value, serial_);
    serial_ = value;
    return put_varint(out, stored);
  }

  // One byte was left for the length, which nearly always fits. Returns the record's end.
  static unsigned char* put_length(unsigned char* at, unsigned char* end) {
    const auto length = static_cast<size_t>(end - at - 1);
    if (length < 0x80) [[likely]] {
      *at = static_cast<unsigned char>(length);
      return end;
    }
    return put_long_length(at, length);
  }

  [[gnu::noinline]] static unsigned char* put_long_length(unsigned char* at, size_t length) {
    unsigned char digits[kMaxVarintBytes];
    const auto width = static_cast<size_t>(put_varint(digits, length) - digits);
    std::memmove(at + width, at + 1, length);
    std::memcpy(at, digits, width);
    return at + width + length;
  }

  unsigned char *fields_ = nullptr, *times_ = nullptr;  // The ends of the two streams.
  uint64_t serial_ = 0, span_end_ns_ = 0, tick_us_ = 0;
};

class Encoder {
 public:
  Encoder() = default;
  Encoder(Encoder&&) = default;
  Encoder& operator=(Encoder&&) = default;

  template <class Record>
  void add(const Record& record) {
    size_t most = 2 * kMaxVarintBytes;
    Record::fields(record, [&](auto, const auto& value, auto...) { most += most_bytes(value); });
    reserve(fields_, at_.fields_, most);
    if constexpr (Record::kType.timing != Timing::kNone)
      reserve(times_, at_.times_, 2 * kMaxVarintBytes);
    at_.add(record);
  }

  // For adding many records, which take at most `most` bytes. Nothing else is added until `close`.
  RecordCursor open(size_t most) {
    reserve(fields_, at_.fields_, most);
    reserve(times_, at_.times_, most);
    return at_;
  }
  void close(const RecordCursor& cursor) { at_ = cursor; }

  size_t size() const { return payload().fields.size() + payload().times.size(); }
  bool empty() const { return at_.fields_ == fields_.data(); }
  Payload payload() const { return {view(fields_, at_.fields_), view(times_, at_.times_)}; }

  // Starts the next chunk.
  void clear() {
    at_ = {};
    at_.fields_ = fields_.data();
    at_.times_ = times_.data();
  }

 private:
  using Stream = std::vector<unsigned char>;

  static std::string_view view(const Stream& stream, const unsigned char* end) {
    return {reinterpret_cast<const char*>(stream.data()), static_cast<size_t>(end - stream.data())};
  }

  static void reserve(Stream& stream, unsigned char*& end, size_t more) {
    if (static_cast<size_t>(stream.data() + stream.size() - end) < more) [[unlikely]] {
      grow(stream, end, more);
    }
  }

  [[gnu::noinline]] static void grow(Stream& stream, unsigned char*& end, size_t more) {
    const size_t used = view(stream, end).size();
    stream.resize(std::max(used + more, stream.size() * 3 / 2));
    end = stream.data() + used;
  }

  template <class Value>
  static size_t most_bytes(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      return kMaxVarintBytes;
    } else {
      return kMaxVarintBytes + value.size() * (sizeof(value[0]) + 1);
    }
  }

  Stream fields_, times_;
  RecordCursor at_;
};

}  // namespace hpcprof::format
