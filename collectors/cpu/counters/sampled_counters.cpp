#include "collectors/cpu/counters/sampled_counters.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "collectors/cpu/counters/unloading.h"
#include "common/base/rounding.h"
#include "writer/tracks/count_track.h"

namespace hpcprof::counters {
namespace {

// The kernel multiplexes events every few milliseconds, so by this time each has had many turns.
constexpr uint64_t kLongestWithoutTurn = 200 * kMillisecond;

int open_counter(perf_event_attr event, pid_t tid, uint64_t frequency) {
  SampleRing::set_format(event, frequency);
  event.disabled = 1;
  return open_perf_event(event, tid);
}

}  // namespace

void SampledCounters::open(pid_t tid) {
  for (Event& event : list_.events) {
    for (const pmu::Counter& counter : event.counters) {
      if (!event.is_available()) break;
      int fd = open_counter(counter.attributes, tid, list_.frequency);
      const bool overflows = fd >= 0 && ring_.attach(fd);
      if (!overflows) {
        if (fd >= 0) syscall(SYS_close, fd);
        fd = open_counter(counter.attributes, tid, 0);
      }
      if (fd == -ESRCH) return;
      if (fd < 0) {
        list_.set_unavailable(event, pmu::why_not_counted(counter.attributes, -fd));
        break;
      }
      if (!overflows) {
        list_.recorder.notify(
            "unplaced", {"some CPU events are counted but not placed in functions, because the "
                         "kernel refuses to sample them; raise ulimit -l, or lower --frequency",
                         ""});
      }
      OpenCounter& opened = counters_.emplace_back(OpenCounter{&event, counter.weight, fd});
      opened.overflows = overflows;
      ioctl(fd, PERF_EVENT_IOC_ID, &opened.id);
      ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    }
  }
}

void SampledCounters::close() {
  ring_.close();
  for (const OpenCounter& counter : counters_) syscall(SYS_close, counter.fd);
  counters_.clear();
}

void SampledCounters::read(CountTrack& track, bool settles) {
  ring_.consume(
      [&](const Overflow& overflow) {
        const auto counter = std::ranges::find(counters_, overflow.value.id, &OpenCounter::id);
        if (counter != counters_.end()) add(track, *counter, overflow);
      },
      [&] {
        for (OpenCounter& counter : counters_) counter.is_astray = true;
      });
  for (OpenCounter& counter : counters_) {
    if (settles || !counter.overflows) settle(track, counter);
  }
}

void SampledCounters::settle(CountTrack& track, OpenCounter& counter) {
  CounterValue value;
  if (syscall(SYS_read, counter.fd, &value, sizeof value) != sizeof value) return;
  if (value.reading.counted_ns == 0 && value.reading.wanted_ns >= kLongestWithoutTurn &&
      counter.event->is_available()) {
    list_.set_unavailable(*counter.event,
                          "a thread never got a hardware counter for it; stop other tools that "
                          "count, and on a processor with two kinds of core bind to one kind");
  }
  add(track, counter, {0, now_ns(), value});
}

void SampledCounters::add(CountTrack& track, OpenCounter& counter, const Overflow& overflow) {
  const pmu::Step step = counter.scaler.advance(overflow.value.reading);
  const bool is_placed = !std::exchange(counter.is_astray, false) && overflow.address != 0;
  const double exact = step.count * counter.weight + counter.remainder;
  const int64_t value = nearest_integer(exact);
  counter.remainder = exact - static_cast<double>(value);
  if (value == 0) return;
  track.add({overflow.time_ns, counter.event->record.id, format::kNoFrame, value,
             nearest_integer(step.estimated * counter.weight)},
            is_placed ? name_code(overflow.address, overflow.time_ns) : std::nullopt);
}

}  // namespace hpcprof::counters
