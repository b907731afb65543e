#include "tools/report/render/trace_writer.h"

#include <charconv>

#include "tools/report/render/escape.h"

namespace hpcprof::report {
namespace {

constexpr size_t kBufferBytes = 256 << 10;

// Above the number of any message, and exact as a double.
constexpr uint64_t kFirstLaunchId = 1'000'000'000'000;

}  // namespace

TraceWriter::TraceWriter(Output* out, bool begin_end)
    : out_(out), begin_end_(begin_end), buffer_(R"({"displayTimeUnit":"ns","traceEvents":[)") {}

// Processes and tracks are numbered together: Perfetto takes a track that has its process's number
// for the main thread, and one with another's number for that other's.
void TraceWriter::begin_process(const std::string& name) {
  process_ = ++last_number_;
  if (is_counting()) return;
  begin_event("M", process_);
  end_event("", R"("process_name")", "\"name\":" + json_string(name));
  begin_event("M", process_);
  end_event("", R"("process_sort_index")", "\"sort_index\":" + std::to_string(process_));
}

Track TraceWriter::add_track(const std::string& name, uint64_t sort_index) {
  const Track track = ++last_number_;
  if (is_counting()) return track;
  begin_event("M", track);
  end_event("", R"("thread_name")", "\"name\":" + json_string(name));
  begin_event("M", track);
  end_event("", R"("thread_sort_index")", "\"sort_index\":" + std::to_string(sort_index));
  return track;
}

void TraceWriter::slice(Track track, Interval span, std::string_view category,
                        std::string_view name, std::string_view args) {
  open_slice(track, span, category, name, args);
  close_slice(track, span.end_ns, category, name);
}

void TraceWriter::open_slice(Track track, Interval span, std::string_view category,
                             std::string_view name, std::string_view args) {
  ++slices_;
  if (is_counting()) return;
  begin_event(begin_end_ ? "B" : "X", track);
  add_time(",\"ts\":", span.begin_ns);
  if (!begin_end_) add_time(",\"dur\":", span.length());
  end_event(category, name, args);
}

void TraceWriter::close_slice(Track track, uint64_t end_ns, std::string_view category,
                              std::string_view name) {
  if (is_counting() || !begin_end_) return;
  begin_event("E", track);
  add_time(",\"ts\":", end_ns);
  end_event(category, name, "");
}

void TraceWriter::enter(Track track, uint64_t begin_ns, std::string_view name,
                        std::string_view args) {
  ++slices_;
  if (is_counting() || !begin_end_) return;
  begin_event("B", track);
  add_time(",\"ts\":", begin_ns);
  end_event("cpu", name, args);
}

void TraceWriter::leave(Track track, Interval span, std::string_view name, std::string_view args) {
  if (is_counting()) return;
  begin_event(begin_end_ ? "E" : "X", track);
  add_time(",\"ts\":", begin_end_ ? span.end_ns : span.begin_ns);
  if (!begin_end_) add_time(",\"dur\":", span.length());
  end_event("cpu", name, begin_end_ ? "" : args);
}

void TraceWriter::instant(Track track, uint64_t time_ns, std::string_view category,
                          std::string_view name, std::string_view args) {
  ++slices_;
  if (is_counting()) return;
  begin_event("i", track);
  add_time(R"(,"s":"t","ts":)", time_ns);
  end_event(category, name, args);
}

void TraceWriter::counter(uint64_t time_ns, std::string_view name, std::string_view args) {
  ++slices_;
  if (is_counting()) return;
  begin_event("C", process_);
  add_time(",\"ts\":", time_ns);
  end_event("", name, args);
}

void TraceWriter::launch_arrow(Track from, uint64_t from_ns, Track to, uint64_t to_ns,
                               std::string_view name) {
  if (is_counting()) return;
  const uint64_t number = kFirstLaunchId + launches_++;
  begin_arrow_end(from, from_ns, number, true);
  end_event("cuda", name, "");
  begin_arrow_end(to, to_ns, number, false);
  end_event("cuda", name, "");
}

void TraceWriter::arrow_end(Track track, uint64_t time_ns, uint64_t number, bool is_start) {
  if (is_counting()) return;
  begin_arrow_end(track, time_ns, number, is_start);
  end_event("mpi", R"("message")", "");
}

void TraceWriter::begin_arrow_end(Track track, uint64_t time_ns, uint64_t number, bool is_start) {
  begin_event(is_start ? "s" : "f", track);
  add_time(",\"ts\":", time_ns);
  add_number(is_start ? ",\"id\":" : R"(,"bp":"e","id":)", number);
}

void TraceWriter::finish() {
  if (!is_counting()) out_->write(buffer_ + "\n]}\n");
}

void TraceWriter::begin_event(std::string_view phase, Track track) {
  buffer_.append(any_event_ ? ",\n{\"ph\":\"" : "\n{\"ph\":\"").append(phase);
  any_event_ = true;
  add_number(R"(","pid":)", process_);
  add_number(",\"tid\":", track);
}

void TraceWriter::add_number(std::string_view label, uint64_t number) {
  char digits[20];
  buffer_.append(label).append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

void TraceWriter::add_time(std::string_view label, uint64_t ns) {
  add_number(label, ns / 1000);
  add_number("", 1000 + ns % 1000);
  buffer_[buffer_.size() - 4] = '.';  // In place of that leading 1.
}

void TraceWriter::end_event(std::string_view category, std::string_view name,
                            std::string_view args) {
  if (!category.empty()) buffer_.append(R"(,"cat":")").append(category).append("\"");
  buffer_.append(",\"name\":").append(name);
  if (!args.empty()) buffer_.append(",\"args\":{").append(args).append("}");
  buffer_ += '}';
  if (buffer_.size() < kBufferBytes) return;
  out_->write(buffer_);
  buffer_.clear();
}

}  // namespace hpcprof::report
