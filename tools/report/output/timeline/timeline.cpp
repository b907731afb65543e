#include "tools/report/output/timeline/timeline.h"

#include "tools/report/model/sample_totals.h"
#include "tools/report/output/timeline/nested_tracks.h"

namespace hpcprof::report {
namespace {

// A thread's slices never overlap on a track: one that would goes to the next lane.
constexpr size_t kMaxLanes = 13;
constexpr size_t kFirstOsLane = kMaxLanes + 2;

// A thread that shares its core is sampled less often than its period, and its slices still join.
constexpr uint64_t kSlackPeriods = 2;

}  // namespace

Timeline::Timeline(const ExportedProcess& process, const Links* links, TakeLink take_link,
                   TraceWriter& writer)
    : process_(process),
      definitions_(process.definitions),
      links_(links, process.process, process.time),
      take_link_(std::move(take_link)),
      writer_(writer),
      charts_(definitions_, process.symbols, writer),
      operation_args_(process),
      places_(definitions_.sites.slots()) {}

// It shows the totals of every role, and GpuTimeline the slices that it leaves.
EventSink::Needs Timeline::needs() const {
  return {.roles = RoleSet::all(), .operations = true, .samples = true, .off_cpu_samples = true};
}

void Timeline::add(const Slice& slice) {
  if (slice.role == Role::kSystemCall) {
    add_os_call(slice);
  } else if (slice.role == Role::kCommunication || slice.role == Role::kOther) {
    slice.is_finished ? add_call(slice) : add_unfinished_call(slice);
  }
}

void Timeline::add_call(const Slice& call) {
  end_call(threads_.obtain(call.thread));
  if (!call.is_selected) return;
  const Interval span = process_.shown(call.span);
  const PendingCall pending{place(call.thread, span), call.site, span, links_.wait_of(call)};
  threads_.obtain(call.thread).call = pending;
  if (pending.track != 0) return;
  begin_args(call.site);
  add_args(pending.wait);
  write_mark(call.thread, span, call.site, " (overlapping)");
}

void Timeline::add(const Operation& operation) {
  Thread& thread = threads_.obtain(operation.call->thread);
  if (!operation.call->is_listed) end_call(thread);
  const PendingCall& call = thread.call;
  if (call.track == 0) return;
  const bool is_send = operation.kind == Operation::Kind::kSend;
  sends_ += is_send ? 1 : 0;
  if (!writer_.is_counting()) thread.operations.add(operation);

  // An arrow leaves as its send begins and lands as its receive ends, just inside each slice:
  // on its very edge, a viewer may give the arrow to no slice or to the wrong one.
  if (operation.kind != Operation::Kind::kCollective && call.span.length() < 2) return;
  const std::optional<uint64_t> number = links_.number_of(operation);
  if (!number || !take_link_(operation, *number)) return;
  const uint64_t time_ns = is_send ? call.span.begin_ns + 1 : call.span.end_ns - 1;
  writer_.arrow({call.track, time_ns, *number + 1, is_send}, {"mpi", "message"});
}

void Timeline::end_call(Thread& thread) {
  const PendingCall& call = thread.call;
  if (call.track == 0) return;
  begin_args(call.site);
  operation_args_.append(thread.operations, args_);
  add_args(call.wait);
  writer_.mpi_call(call.track, call.span, {"mpi", definitions_.sites.at(call.site).name}, args_,
                   thread.operations.kept);
  thread.operations.clear();
  thread.call = {};
}

void Timeline::add_unfinished_call(const Slice& call) {
  end_call(threads_.obtain(call.thread));
  if (!call.is_selected) return;
  begin_args(call.site);
  const auto add_if_single = [&](std::string_view name, const std::vector<int32_t>& values) {
    if (values.size() != 1 || values[0] < 0) return;
    args_.push_back({name, static_cast<uint64_t>(values[0])});
  };
  if (const auto* const open = call.detail.as<format::OpenCall>()) {
    add_if_single("peer", open->peers);
    add_if_single("tag", open->tags);
  }
  add_args(links_.wait_of(call));
  write_slice(call.thread, process_.shown(call.span), call.site, " (unfinished)");
}

// They have tracks of their own, since MPI and CUDA make such calls inside theirs.
void Timeline::add_os_call(const Slice& call) {
  if (!call.is_selected) return;
  const Interval span = process_.shown(call.span);
  begin_args(call.site);
  if (const auto* const record = call.detail.as<format::OsCall>()) add_args(*record);
  const Track track = place(call.thread, span, true);
  if (track == 0) return write_mark(call.thread, span, call.site, " (overlapping)");
  writer_.slice(track, span, {"osrt", definitions_.sites.at(call.site).name}, args_);
}

void Timeline::add(const Total& total) {
  if (total.calls == 0 || total.overlap == Overlap::kNone) return;
  if (total.is_polling) end_call(threads_.obtain(total.thread));
  begin_args(total.site);
  if (const auto* const record = total.detail.as<format::OsTotal>()) add_args(*record);
  args_.insert(args_.end(), {{"calls", total.calls},
                             {"total_ns", total.total_ns},
                             {"min_ns", total.min_ns},
                             {"max_ns", total.max_ns},
                             {"spread_over_ns", total.span.length()}});
  if (total.is_polling) {
    write_slice(total.thread, process_.shown(total.span), total.site, " (empty polls)");
  } else {
    write_mark(total.thread, process_.shown(total.span), total.site, " (not listed)");
  }
}

void Timeline::add(const Sample& sample) {
  if (!sample.time_ns || sample.overlap == Overlap::kNone ||
      is_idle_helper(sample, process_.process, definitions_))
    return;
  Thread& thread = threads_.obtain(sample.thread);
  if (thread.chart.track == 0)
    thread.chart.track = add_track(sample.thread, " samples", kMaxLanes + 1);
  const Sampled sampled{process_.shown(sample.span()), sample.frame};
  if (!process_.process.coverage.off_cpu) return draw(thread, sampled);
  thread.samples.add(sampled, [&](const Sampled& next) { draw(thread, next); });
}

void Timeline::draw(Thread& thread, const Sampled& sample) {
  charts_.add(thread.chart, sample.frame, sample.span,
              saturating_mul(process_.process.facts.period_ns, kSlackPeriods));
}

void Timeline::finish() {
  for (uint32_t slot = 0; slot < threads_.slots(); ++slot) {
    Thread& thread = threads_.at(slot);
    end_call(thread);
    thread.samples.finish([&](const Sampled& next) { draw(thread, next); });
    charts_.finish(thread.chart);
  }
}

Track Timeline::add_track(uint32_t thread, std::string_view suffix, uint64_t position) {
  return writer_.add_track(process_.thread_name(thread).append(suffix),
                           thread * NestedTracks::kTracksAThread + position);
}

// The track on which `span` fits, or 0.
Track Timeline::place(uint32_t thread, Interval span, bool is_os_call) {
  Thread& own = threads_.obtain(thread);
  std::vector<Lane>& lanes = is_os_call ? own.os_lanes : own.lanes;
  auto lane = std::ranges::find_if(lanes, [&](const Lane& l) { return l.end_ns <= span.begin_ns; });
  if (lane == lanes.end()) {
    if (lanes.size() == kMaxLanes) return 0;
    const std::string suffix =
        std::string(is_os_call ? " system calls" : "").append(lanes.empty() ? "" : " overlapping");
    const size_t position = (is_os_call ? kFirstOsLane : 0) + lanes.size();
    lane = lanes.insert(lane, {add_track(thread, suffix, position), 0});
  }
  lane->end_ns = span.end_ns;
  return lane->track;
}

void Timeline::begin_args(uint32_t site) {
  args_.clear();
  const format::Site& known = definitions_.sites.at(site);
  const Role role = definitions_.roles[site];
  if (role != Role::kCommunication && role != Role::kSystemCall) {
    return args_.push_back({"source", known.source});
  }
  const SourceLocation*& place = places_[site];
  if (place == nullptr) place = &process_.symbols.place_of_site(definitions_, known.id);
  args_.push_back({"function", process_.symbols.function(place->functions.back()).name});
  if (!place->line.empty()) args_.push_back({"location", place->line});
  if (known.buffers != format::BufferPlace::kUnseen) {
    args_.push_back({"device_buffer", known.buffers == format::BufferPlace::kDevice});
  }
}

void Timeline::add_args(const std::optional<SliceWait>& wait) {
  if (!wait) return;
  args_.insert(args_.end(), {{"wait_ns", wait->ns},
                             {"causing_rank", static_cast<uint64_t>(wait->causing_rank)},
                             {"wait_kind", wait->kind}});
}

void Timeline::add_args(const format::OsCall& call) {
  if (call.file == format::kNoFile) return;
  args_.push_back({"file", definitions_.files[call.file].name});
  const bool has_bytes = format::reads(call.effect) || format::writes(call.effect);
  if (has_bytes && !call.bytes_unknown) args_.push_back({"bytes", call.bytes});
}

void Timeline::write_slice(uint32_t thread, Interval span, uint32_t site, std::string_view suffix) {
  const Track track = place(thread, span);
  if (track == 0) return write_mark(thread, span, site, suffix);
  writer_.slice(track, span, {"mpi", process_.site_name(site).append(suffix)}, args_);
}

void Timeline::write_mark(uint32_t thread, Interval span, uint32_t site, std::string_view suffix) {
  Track& marks = threads_.obtain(thread).marks;
  if (marks == 0) marks = add_track(thread, " totals", kMaxLanes);
  writer_.instant(marks, span.end_ns, {"summary", process_.site_name(site).append(suffix)}, args_);
}

}  // namespace hpcprof::report
