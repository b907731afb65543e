// Turns the payload of one chunk back into records. It is safe on any bytes.
#pragma once

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/format/chunk.h"
#include "common/format/records.h"
#include "common/format/varint.h"

namespace hpcprof::format {

// A record of a kind that a later version added.
struct UnknownRecord {
  uint64_t kind;
};

class Decoder {
 public:
  explicit Decoder(Payload payload)
      : fields_{payload.fields.begin(), payload.fields.end()},
        times_{payload.times.begin(), payload.times.end()} {}

  // Calls `visit` with each record or UnknownRecord in turn. False if it met a malformed one.
  // Kinds that `visit` does not take are skipped, and so are fields that this version does not
  // know. Fields that are absent stay zero.
  template <class Visitor>
  bool for_each(Visitor&& visit) {
    while (!is_done()) {
      if (!visit_next(visit)) return false;
    }
    return true;
  }

  bool is_done() const { return fields_.at == fields_.end; }

  // The same for one record.
  template <class Visitor>
  [[gnu::always_inline]] bool visit_next(Visitor& visit) {
    uint64_t tag = 0, length = 0;
    if (!fields_.get(tag) || !fields_.get(length) || length > fields_.left()) return false;
    const Cursor record{fields_.at, fields_.at + length};
    fields_.at += length;
    if (!read_times(times_, static_cast<Timing>(tag & 3))) return false;
    const bool is_known = dispatch(tag, record, visit, AllRecords{});
    if constexpr (std::is_invocable_v<Visitor&, UnknownRecord>) {
      if (!is_known) visit(UnknownRecord{tag >> 2});
    }
    return !malformed_;
  }

  // The fields of the records that are left, and the latest serial value.
  std::string_view rest() const { return {fields_.at, fields_.left()}; }
  uint64_t serial() const { return serial_; }

  // Passes over records whose fields the caller knows: one with a span, which it gives, and then
  // any without times. If the span is malformed, it returns false and stays where it is.
  [[gnu::always_inline]] bool skip_span(size_t field_bytes, uint64_t serial_step,
                                        uint64_t& begin_ns, uint64_t& end_ns) {
    Cursor times = times_;
    if (!read_span(times, begin_ns, end_ns)) return false;
    times_ = times;
    span_end_ns_ = end_ns;
    fields_.at += field_bytes;
    serial_ += serial_step;
    return true;
  }

 private:
  struct Cursor {
    const char* at = nullptr;
    const char* end = nullptr;

    size_t left() const { return static_cast<size_t>(end - at); }
    [[gnu::always_inline]] bool get(uint64_t& value) { return get_varint(at, end, value); }
  };

  static uint64_t moved(uint64_t base, uint64_t stored) {
    return base + static_cast<uint64_t>(unzigzag(stored));
  }

  [[gnu::always_inline]] bool read_span(Cursor& times, uint64_t& begin_ns, uint64_t& end_ns) const {
    uint64_t step = 0, duration = 0;
    if (!times.get(step) || !times.get(duration)) return false;
    begin_ns = moved(span_end_ns_, step);
    return !__builtin_add_overflow(begin_ns, duration, &end_ns);
  }

  [[gnu::always_inline]] bool read_times(Cursor& times, Timing timing) {
    uint64_t step = 0;
    switch (timing) {
      case Timing::kNone:
        return true;
      case Timing::kTick:
        if (!times.get(step)) return false;
        tick_us_ = moved(tick_us_, step);
        return true;
      case Timing::kSpan:
        return read_span(times, span_begin_ns_, span_end_ns_);
    }
    return false;
  }

  template <class Visitor, class... Records>
  [[gnu::always_inline]] bool dispatch(uint64_t tag, Cursor in, Visitor& visit,
                                       RecordList<Records...> /*list*/) {
    return ((tag == Records::kType.tag() && (read<Records>(in, visit), true)) || ...);
  }

  template <class Record, class Visitor>
  requires(!std::is_invocable_v<Visitor, const Record&>) void read(Cursor in, Visitor& /*visit*/) {
    // A serial value comes first in its record, and later records build on it.
    bool is_first = true;
    Record record;
    Record::fields(record, [&](auto, auto& value, auto... how) {
      if (!std::exchange(is_first, false) || sizeof...(how) == 0) return;
      if (in.at != in.end) this->get(in, value, how...);
    });
  }

  template <class Record, class Visitor>
  requires std::is_invocable_v<Visitor, const Record&>
  void read(Cursor in, Visitor& visit) {
    Record record;
    if constexpr (Record::kType.timing == Timing::kTick) {
      record.time_ns = tick_us_ * 1000;
    } else if constexpr (Record::kType.timing == Timing::kSpan) {
      record.begin_ns = span_begin_ns_;
      record.end_ns = span_end_ns_;
    }
    Record::fields(
        record, [&](auto, auto& value, auto... how) __attribute__((always_inline)) {
          if (in.at != in.end) this->get(in, value, how...);
        });
    if (!malformed_) visit(static_cast<const Record&>(record));
  }

  [[gnu::always_inline]] uint64_t next(Cursor& in) {
    uint64_t value = 0;
    if (!in.get(value)) malformed_ = true;
    return value;
  }

  // The length of a string or list, whose items take at least a byte each.
  size_t next_count(Cursor& in) {
    const uint64_t count = next(in);
    if (count > in.left()) malformed_ = true;
    return malformed_ ? 0 : count;
  }

  // Every rank lists all ranks of the world, which are mostly each one more than the last.
  [[gnu::noinline]] void get_list(Cursor& in, std::vector<int32_t>& list) {
    constexpr std::string_view kRun = "\2\2\2\2\2\2\2\2\2\2\2\2\2\2\2\2";
    list.resize(next_count(in));
    uint32_t previous = 0;
    for (size_t done = 0; done < list.size();) {
      if (list.size() - done < kRun.size() ||
          !std::string_view(in.at, in.left()).starts_with(kRun)) {
        previous = static_cast<uint32_t>(moved(previous, next(in)));
        list[done++] = static_cast<int32_t>(previous);
        continue;
      }
      int32_t* const run = &list[done];
      for (uint32_t i = 0; i < kRun.size(); ++i) run[i] = static_cast<int32_t>(previous + i + 1);
      previous += kRun.size();
      done += kRun.size();
      in.at += kRun.size();
    }
  }

  template <class Value>
  [[gnu::always_inline]] void get(Cursor& in, Value& value) {
    if constexpr (std::is_same_v<Value, std::string>) {
      const size_t size = next_count(in);
      value.assign(in.at, size);
      in.at += size;
    } else if constexpr (std::is_same_v<Value, std::vector<int32_t>>) {
      get_list(in, value);
    } else if constexpr (std::is_signed_v<Value>) {
      value = static_cast<Value>(unzigzag(next(in)));
    } else {
      value = static_cast<Value>(next(in));
    }
  }

  template <class Value>
  [[gnu::always_inline]] void get(Cursor& in, Value& value, Serial /*how*/) {
    serial_ = moved(serial_, next(in));
    value = static_cast<Value>(serial_);
  }

  Cursor fields_, times_;
  uint64_t serial_ = 0, span_begin_ns_ = 0, span_end_ns_ = 0, tick_us_ = 0;
  bool malformed_ = false;
};

}  // namespace hpcprof::format
