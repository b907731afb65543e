// The events of Chrome's trace format. Names arrive as JSON strings, and `args` as JSON members.
#pragma once

#include <string>
#include <string_view>

#include "tools/report/read/numbers.h"
#include "tools/report/render/output.h"

namespace hpcprof::report {

// A track's number is unique in the trace, and never 0.
using Track = uint32_t;

class TraceWriter {
 public:
  // Without `out` it only counts. Times are nanoseconds since the run's start.
  TraceWriter(Output* out, bool begin_end);

  bool is_counting() const { return out_ == nullptr; }
  bool is_begin_end() const { return begin_end_; }
  uint64_t slices() const { return slices_; }

  // Later tracks and events belong to this process.
  void begin_process(const std::string& name);
  Track add_track(const std::string& name, uint64_t sort_index);

  // A slice with none inside it.
  void slice(Track track, Interval span, std::string_view category, std::string_view name,
             std::string_view args);

  // A slice that others may lie in. Both are called for it, in the order of time.
  void enter(Track track, uint64_t begin_ns, std::string_view name, std::string_view args);
  void leave(Track track, Interval span, std::string_view name, std::string_view args);

  // Likewise, for one whose end is known from the start.
  void open_slice(Track track, Interval span, std::string_view category, std::string_view name,
                  std::string_view args);
  void close_slice(Track track, uint64_t end_ns, std::string_view category, std::string_view name);

  void instant(Track track, uint64_t time_ns, std::string_view category, std::string_view name,
               std::string_view args);
  void counter(uint64_t time_ns, std::string_view name, std::string_view args);
  void launch_arrow(Track from, uint64_t from_ns, Track to, uint64_t to_ns, std::string_view name);
  void arrow_end(Track track, uint64_t time_ns, uint64_t number, bool is_start);

  void finish();

 private:
  void begin_arrow_end(Track track, uint64_t time_ns, uint64_t number, bool is_start);
  void begin_event(std::string_view phase, Track track);
  void add_number(std::string_view label, uint64_t number);
  void add_time(std::string_view label, uint64_t ns);
  void end_event(std::string_view category, std::string_view name, std::string_view args);

  Output* const out_;
  const bool begin_end_;
  std::string buffer_;
  uint64_t slices_ = 0, launches_ = 0;
  uint32_t process_ = 0, last_number_ = 0;
  bool any_event_ = false;
};

}  // namespace hpcprof::report
