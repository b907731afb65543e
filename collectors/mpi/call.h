// One traced call on one thread: its site, its times, and the operations that it performs.
//
// A handler describes what the call will wait for, runs it, and then, only if it succeeded, looks
// at its arguments. So a bad argument reaches MPI's error handler as it would have without us.
#pragma once

#include <array>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "collectors/mpi/call_sites.h"
#include "collectors/mpi/datatypes.h"
#include "collectors/mpi/groups.h"
#include "collectors/mpi/poll_sampler.h"
#include "collectors/mpi/world.h"
#include "writer/replay_gate.h"

namespace hpcprof::mpi {

// Whether a function finishes its operation, begins it, or prepares it for MPI_Start.
enum class Mode { kBlocking, kBegin, kPersistent };

// An array that serves one call after another. A call that begins during another, as on a second
// fiber, gets one of its own.
template <class Item>
class Scratch {
 public:
  class Loan {
   public:
    explicit Loan(Scratch& from) : from_(from) {}
    Loan(const Loan&) = delete;
    ~Loan() {
      if (items_ != nullptr) from_.spare_.reset(items_);
    }

    // Once.
    [[gnu::noinline]] Item* at_least(int count) {
      items_ = from_.spare_ ? from_.spare_.release() : new std::vector<Item>(1);
      if (std::cmp_greater(count, items_->size())) items_->resize(count);
      return items_->data();
    }

   private:
    Scratch& from_;
    std::vector<Item>* items_ = nullptr;
  };

 private:
  std::unique_ptr<std::vector<Item>> spare_;
};

struct WrapperFrame {
  static WrapperFrame of(arch::CallFrame frame) {
    return {frame.record(), frame.record()->return_address};
  }

  const arch::FrameRecord* record = nullptr;
  uint64_t return_address = 0;
};

struct MpiThread : ThreadState {
  explicit MpiThread(ThreadLog& log) : polls(log, paths), paths(log), sites(log, paths) {
    ++world.threads;
  }
  ~MpiThread() override { --world.threads; }

  // Whether `frame` lies inside a call that is being traced. An error handler can leave one by a
  // throw or a jump, and this is where that shows.
  bool is_inside_call(ThreadLog& log, arch::CallFrame frame) {
    if (call.record == nullptr && log.spin.open_site() == 0) [[likely]] {
      return false;
    }
    return is_inside_unfinished_call(log, frame);
  }
  [[gnu::noinline]] bool is_inside_unfinished_call(ThreadLog& log, arch::CallFrame frame);
  bool is_inside(const ThreadLog& log, arch::CallFrame frame, const WrapperFrame& outer);

  [[gnu::noinline]] void enter_gate();
  [[gnu::noinline]] void leave_gate();

  WrapperFrame call, repeated_poll;  // A repeated poll leaves `call` empty.
  bool is_in_gate = false;  // A call that is left by a throw stays in it until the next one ends.

  struct CachedGroup {
    uint64_t handle = 0;
    uint32_t generation = 0;
    GroupRef group;  // Keeps it alive through a call, even if another thread frees the handle.
  };
  static constexpr int kGroupBits = 4;
  std::array<CachedGroup, 1 << kGroupBits> groups;

  [[gnu::noinline]] const GroupRef& refill(uint64_t handle) {
    const uint32_t generation = group_generation;
    GroupRef found = find_group(handle);
    if (!found) return unknown_group();
    return (groups[hash_slot(handle, kGroupBits)] = {handle, generation, std::move(found)}).group;
  }

  // For the call in progress.
  Scratch<MPI_Request> given;
  Scratch<MPI_Status> statuses;
  size_t first_active = 0;  // In the last long array of requests.

  PollSampler polls;
  PathSampler paths;
  CallSites sites;
};

class Call {
 public:
  [[gnu::always_inline]] Call(ThreadLog& thread_log, MpiThread& state, uint32_t call_site,
                              arch::CallFrame frame, bool is_poll)
      : log(thread_log), thread(state), site(call_site), frame_(frame) {
    thread.call = WrapperFrame::of(frame);
    if (is_poll) return;
    thread.polls.end_spin();
    log.open_call.start_describing(site);
  }
  Call(const Call&) = delete;
  [[gnu::always_inline]] ~Call() {
    log.commit();
    thread.call.record = nullptr;
    if (thread.is_in_gate) [[unlikely]] {
      thread.leave_gate();
    }
  }

  // Asks nothing of MPI, so the handle may be invalid. The reference lasts until the next look-up.
  template <class Handle>
  [[gnu::always_inline]] const GroupRef& known_group(Handle handle) {
    const uint64_t key = key_of(handle);
    const MpiThread::CachedGroup& cached = thread.groups[hash_slot(key, MpiThread::kGroupBits)];
    const uint32_t generation = group_generation.load(std::memory_order_relaxed);
    if (cached.handle != key || cached.generation != generation) [[unlikely]] {
      return thread.refill(key);
    }
    return cached.group;
  }

  // After the call has accepted `comm`, for which known_group gave `known`.
  const GroupRef& accepted(MPI_Comm comm, const GroupRef& known) {
    if (known->id != format::kNoCommunicator) [[likely]] {
      return known;
    }
    define_stranger(log.recorder, comm);
    return known_group(comm);
  }

  // What the call may wait for.
  [[gnu::always_inline]] void await(const Group& group, int peer, int tag) {
    log.open_call.set_comm(group.id);
    if (peer != MPI_PROC_NULL) [[likely]] {
      await(group.world_rank(peer), tag_of(tag));
    }
  }
  [[gnu::always_inline]] void await(int32_t world_rank, int32_t tag) {
    log.open_call.await(awaited_++, world_rank, tag);
  }
  void await_all(const Group& group) {
    log.open_call.set_comm(group.id);
    log.open_call.set_kind(OpenCallSlot::Kind::kCollective);
  }

  // Times the library's function.
  template <class... Parameters>
  [[gnu::always_inline]] int run(int (*next)(Parameters...),
                                 std::type_identity_t<Parameters>... arguments) {
    const uint64_t begin = enter();
    const int code = next(arguments...);
    leave(begin);
    return code;
  }

  // The same for a function that may find nothing, which it says by leaving 0 in `*found`. Most
  // polls of a spin are only counted, and so do without `describe`.
  template <class... Parameters>
  [[gnu::always_inline]] int poll(auto describe, const int* found, int (*next)(Parameters...),
                                  std::type_identity_t<Parameters>... arguments) {
    uint64_t begin = 0;
    int code = MPI_SUCCESS;
    if (log.spin.skips()) [[likely]] {
      log.spin.set_open_site(site);
      code = next(arguments...);
      log.spin.set_open_site(0);
      const bool was_counting = thread.polls.is_counting(site);
      if (code == MPI_SUCCESS && *found == 0 && thread.polls.count(log, site)) [[likely]] {
        follows_its_like = was_counting;
        return code;
      }
    } else {
      log.open_call.start_describing(site);
      log.open_call.set_kind(OpenCallSlot::Kind::kPoll);
      describe();
      begin = enter();
      code = next(arguments...);
    }
    thread.polls.push(begin, log.now(), site, code == MPI_SUCCESS && *found == 0, frame_);
    return code;
  }

  static int32_t tag_of(int tag) { return tag == MPI_ANY_TAG ? format::kAny : tag; }

  [[gnu::always_inline]] uint64_t enter() {
    const uint64_t ticks = log.now();
    log.open_call.enter(ticks);
    return ticks;
  }
  [[gnu::always_inline]] void leave(uint64_t begin) {
    thread.paths.push(log, {begin, log.now(), site, false}, frame_);
  }

  ThreadLog& log;
  MpiThread& thread;
  const uint32_t site;
  bool follows_its_like = false;  // It was only counted, as was the poll before it from its site.

 private:
  const arch::CallFrame frame_;
  uint32_t awaited_ = 0;
};

// A status that is filled in even when the program passes MPI_STATUS_IGNORE.
class FilledStatus {
 public:
  explicit FilledStatus(MPI_Status* given)
      : status_(given == MPI_STATUS_IGNORE ? &(own_ = {}) : given) {}
  FilledStatus(const FilledStatus&) = delete;

  MPI_Status* get() const { return status_; }
  const MPI_Status& operator*() const { return *status_; }

  // For passing on a pack of arguments, one of which is the status.
  MPI_Status* in_place_of(MPI_Status* /*given*/) const { return status_; }
  auto in_place_of(auto other) const { return other; }

 private:
  MPI_Status own_;
  MPI_Status* status_;
};

// The argument at a position; a negative one counts from the end.
template <int kPosition, class... Arguments>
auto argument(Arguments... arguments) {
  constexpr int kCount = sizeof...(Arguments);
  return std::get<(kPosition + kCount) % kCount>(std::tuple(arguments...));
}

// The handler for a function of which only the time matters.
struct Timed {
  static int handle(Call& call, auto next, auto... arguments) {
    return call.run(next, arguments...);
  }
};

// The base of each handler that calls Call::poll.
template <bool kIsPoll = true>
struct Polls {
  static constexpr bool kPolls = kIsPoll;
};

// The same as Timed for a poll, whose flag is the argument at this position.
template <int kFlag>
struct Poll : Polls<> {
  static int handle(Call& call, auto next, auto... arguments) {
    return call.poll([] {}, argument<kFlag>(arguments...), next, arguments...);
  }
};

// For the functions that programs call most often: their wrappers hold a copy of all their code.
template <class Handler>
struct Inlined : Handler {
  static constexpr bool kIsInlined = true;
};

}  // namespace hpcprof::mpi
