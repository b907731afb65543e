// The observer, on real threads that move only when a test tells them to.
#include "writer/observer.h"

#include <semaphore.h>

#include <deque>

#include "tests/unit/writer/recording.h"

namespace hpcprof::observer_test {
namespace {

std::vector<uint32_t> located;  // The threads whose stacks have been read.

// It is dear, and finds a thread in another place each time.
std::optional<BlockedPlace> locate(const ThreadLog& log, const KernelEntry& /*entry*/,
                                   const std::function<bool()>& /*is_still_there*/,
                                   const BlockedPlace& latest, Definitions& /*definitions*/) {
  const uint64_t end_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) + 500 * kMicrosecond;
  while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
  }
  located.push_back(log.number);
  return BlockedPlace{latest.frame + 10, 1};
}

class Worker {
 public:
  enum class Order { kWait, kSpin, kEnd };

  Worker(Recorder& recorder, TrackContext& context)
      : track(context, chunk_), thread_([this, &recorder] { work(recorder); }) {
    sem_wait(&done_.semaphore);
  }
  Worker(const Worker&) = delete;
  ~Worker() {
    give(Order::kEnd);
    thread_.join();
  }

  // Returns once the thread has woken.
  void give(Order order) {
    order_ = order;
    sem_post(&ordered_.semaphore);
    sem_wait(&done_.semaphore);
  }

  ThreadLog* log = nullptr;
  OffCpuTrack track;

 private:
  struct Semaphore {
    Semaphore() { sem_init(&semaphore, 0, 0); }
    sem_t semaphore{};
  };

  void work(Recorder& recorder) {
    log = recorder.attach([](ThreadLog& /*log*/) {});
    for (Order order = Order::kWait; order != Order::kEnd; order = order_) {
      sem_post(&done_.semaphore);
      while (order == Order::kSpin && order_ == Order::kSpin) {
      }
      sem_wait(&ordered_.semaphore);
    }
    sem_post(&done_.semaphore);
  }

  EventChunk chunk_;
  Semaphore ordered_, done_;
  std::atomic<Order> order_ = Order::kWait;
  std::thread thread_;
};

class Observing : public Recording {
 protected:
  void SetUp() override {
    start();
    recorder->catch_up();  // The observer works only once that thread has started.
    observer.start(locate);
    ASSERT_TRUE(observer.is_on()) << observer.why_off();
  }
  void TearDown() override {
    for (const Worker& worker : workers) observer.retire(*worker.log);
    workers.clear();
    finish();
  }

  Worker& add_worker() {
    Worker& worker = workers.emplace_back(*recorder, context);
    observer.adopt(*worker.log, worker.track);
    return worker;
  }

  TrackContext context{TickSource{}, options, 0};
  Observer observer{context};
  std::deque<Worker> workers;
};

// One that spins looks to the kernel like one that has lost its core in our handler.
TEST_F(Observing, ADyingThreadIsShownWhereItWasBlockedEvenIfItHasNotBlockedAgain) {
  Worker &dying = add_worker(), &other = add_worker();
  while (!dying.track.seems_asleep() || !other.track.seems_asleep()) observer.look_at_all();
  const uint32_t frame = dying.track.latest_place().frame;
  for (Worker& worker : workers) worker.give(Worker::Order::kSpin);
  observer.look_for_flush(true, dying.log->number);
  const auto last = dying.track.last_stack(dying.log->number).value_or(format::LastStack{});
  EXPECT_EQ(last.state, format::RunState::kBlocked);
  EXPECT_EQ(last.frame, frame);
  EXPECT_NE(other.track.last_stack(other.log->number).value_or(last).state,
            format::RunState::kBlocked);
}

TEST_F(Observing, ScarceLooksAtRestlessThreadsComeOneByOneAndOnTime) {
  constexpr size_t kWorkers = 8;
  for (size_t i = 0; i < kWorkers; ++i) add_worker();
  observer.note_pass();
  std::set<uint32_t> seen_alone;
  for (int looks = 0; looks < 100 && seen_alone.size() < kWorkers; ++looks) {
    for (Worker& worker : workers) worker.give(Worker::Order::kWait);
    const uint64_t now = now_ns(), due_ns = std::max(observer.next().time_ns, now + kMillisecond);
    std::this_thread::sleep_for(std::chrono::nanoseconds(due_ns - now));
    located.clear();
    observer.note_pass();
    observer.look_if_due();
    if (located.size() == 1) seen_alone.insert(located[0]);
  }
  EXPECT_EQ(seen_alone.size(), kWorkers);
  EXPECT_EQ(observer.next().slack_ns, 0);
  // A flush would see them all in one moment. It has to look only at those last seen awake.
  const auto asleep =
      std::ranges::count_if(workers, [](const Worker& one) { return one.track.seems_asleep(); });
  located.clear();
  observer.look_for_flush(false, std::nullopt);
  EXPECT_LE(located.size() + asleep, kWorkers);
}

}  // namespace
}  // namespace hpcprof::observer_test
