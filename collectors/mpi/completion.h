// Handlers for the functions that start, wait for, test, cancel and free requests.
#pragma once

#include <algorithm>

#include "collectors/mpi/requests.h"

namespace hpcprof::mpi {

// Ends the operation of a request that a call has completed. `newest` is from before that call.
inline void end_request(ThreadLog& log, MPI_Request handle, uint64_t newest,
                        const MPI_Status* status) {
  const auto lock = lock_if_concurrent(requests.mutex);
  Request*& link = requests.link_to(key_of(handle), newest);
  if (link == nullptr) return;
  if (link->id != 0) record_end(log, *link, status);
  if (!link->is_persistent) return requests.release(link);
  link->id = 0;
}

inline const Operation* active_operation(MPI_Request handle) {
  const Request* const request = requests.find(key_of(handle));
  return request != nullptr && request->id != 0 ? &request->operation : nullptr;
}

// Says in the open call whom a request may wait for.
inline void describe_request(Call& call, MPI_Request handle) {
  const auto lock = lock_if_concurrent(requests.mutex);
  if (const Operation* operation = active_operation(handle)) {
    call.log.open_call.set_comm(operation->comm);
    if (operation->has_peer()) call.await(operation->peer, operation->tag);
  }
}

// The requests that one call was given. MPI overwrites the handle of one that completes, so the
// handles are copied before the call. Only those that it completes are looked up.
class Awaited {
 public:
  Awaited(Call& call, int count, const MPI_Request* handles)
      : log_(call.log),
        handles_(handles),
        count_(handles != nullptr ? std::max(count, 0) : 0),
        many_(call.thread.given),
        newest_(requests.newest()) {
    if (count_ > kFew) [[unlikely]] {
      copy_many();
    } else {
      for (int i = 0; i < kFew && i < count_; ++i) few_[i] = handles[i];
    }
  }

  // These run a function that may complete them.
  [[gnu::always_inline]] int wait(Call& call, auto next, auto... arguments) const {
    describe();
    return call.run(next, arguments...);
  }
  [[gnu::always_inline]] int test(Call& call, const int* found, auto next,
                                  auto... arguments) const {
    return call.poll([this] { describe(); }, found, next, arguments...);
  }

  // Each takes the call's return code, and returns it.
  [[gnu::noinline]] int end_any(int code, const int* index, const MPI_Status* status) const;
  int end_all(int code, const int* flag, const MPI_Status* statuses) const;  // No flag means true.
  int end_some(int code, const int* count, const int* indices, const MPI_Status* statuses) const;
  int start(int code, uint32_t site) const;
  int forget(int code) const;

 private:
  static constexpr int kFew = 8;

  [[gnu::noinline]] void copy_many();
  [[gnu::noinline]] void describe() const;
  void end(int index, const MPI_Status* status) const;
  void end_by_status(int code, int index, const MPI_Status& status) const;
  int end_failed(int code) const;

  ThreadLog& log_;
  const MPI_Request* const handles_;
  const int count_;
  std::array<MPI_Request, kFew> few_;
  Scratch<MPI_Request>::Loan many_;
  MPI_Request* given_ = few_.data();
  const uint64_t newest_;
};

// An array that is filled in even when the program passes MPI_STATUSES_IGNORE.
class FilledStatuses {
 public:
  FilledStatuses(Call& call, int count, MPI_Status* given)
      : own_(call.thread.statuses),
        statuses_(given != MPI_STATUSES_IGNORE ? given : own_.at_least(count)) {}

  MPI_Status* get() const { return statuses_; }

 private:
  Scratch<MPI_Status>::Loan own_;
  MPI_Status* const statuses_;
};

struct Wait {
  static int handle(Call& call, auto next, MPI_Request* request, MPI_Status* given) {
    const MPI_Request before = request != nullptr ? *request : MPI_Request{};
    const uint64_t newest = requests.newest();
    const FilledStatus status(given);
    describe_request(call, before);
    const int code = call.run(next, request, status.get());
    if (code != MPI_SUCCESS) [[unlikely]] {
      return end_if_freed(call.log, code, request, before, newest);
    }
    end_request(call.log, before, newest, status.get());
    return code;
  }

  // A call that fails still frees a request that failed, and overwrites its handle.
  [[gnu::noinline]] static int end_if_freed(ThreadLog& log, int code, const MPI_Request* request,
                                            MPI_Request before, uint64_t newest);
};

// A test of one request.
struct Test : Polls<> {
  // As collectors/mpi/repeated_polls.h describes it.
  struct Repeat {
    static bool serves(const MPI_Request* request, auto... /*rest*/) { return request != nullptr; }

    Repeat(MPI_Request* tested, int* found, MPI_Status* given)
        : request(tested),
          before(tested != nullptr ? *tested : MPI_Request{}),
          flag(found),
          status(given) {}

    int end(Call& call, int code) const {
      if (code != MPI_SUCCESS) [[unlikely]] {
        return Wait::end_if_freed(call.log, code, request, before, newest);
      }
      if (*flag != 0) end_request(call.log, before, newest, status.get());
      return code;
    }

    const MPI_Request* const request;
    const MPI_Request before;
    const uint64_t newest = requests.newest();
    const int* const flag;
    const FilledStatus status;
  };

  static int handle(Call& call, auto next, auto... arguments) {
    return run(call, Repeat(arguments...), next, arguments...);
  }

  [[gnu::always_inline]] static int run(Call& call, const Repeat& test, auto next,
                                        auto... arguments) {
    const auto describe = [&] { describe_request(call, test.before); };
    return test.end(call,
                    call.poll(describe, test.flag, next, test.status.in_place_of(arguments)...));
  }
};

struct Waitany {
  static int handle(Call& call, auto next, int count, MPI_Request* handles, int* index,
                    MPI_Status* given) {
    const Awaited awaited(call, count, handles);
    const FilledStatus status(given);
    return awaited.end_any(awaited.wait(call, next, count, handles, index, status.get()), index,
                           status.get());
  }
};

struct Testany : Polls<> {
  struct Repeat : Test::Repeat {
    static bool serves(int count, const MPI_Request* handles, auto... /*rest*/) {
      return count == 1 && handles != nullptr;
    }

    Repeat(int /*count*/, MPI_Request* handles, int* /*index*/, int* found, MPI_Status* given)
        : Test::Repeat(handles, found, given) {}
  };

  static int handle(Call& call, auto next, int count, MPI_Request* handles, int* index, int* flag,
                    MPI_Status* given) {
    if (count == 1) {
      return Test::run(call, {handles, flag, given}, next, count, handles, index, flag, given);
    }
    const Awaited awaited(call, count, handles);
    const FilledStatus status(given);
    const int code = awaited.test(call, flag, next, count, handles, index, flag, status.get());
    return code == MPI_SUCCESS && *flag == 0 ? code : awaited.end_any(code, index, status.get());
  }
};

struct Waitall {
  static int handle(Call& call, auto next, int count, MPI_Request* handles, MPI_Status* given) {
    const Awaited awaited(call, count, handles);
    const FilledStatuses filled(call, count, given);
    MPI_Status* const statuses = filled.get();
    return awaited.end_all(awaited.wait(call, next, count, handles, statuses), nullptr, statuses);
  }
};

struct Testall : Polls<> {
  static int handle(Call& call, auto next, int count, MPI_Request* handles, int* flag,
                    MPI_Status* given) {
    const Awaited awaited(call, count, handles);
    const FilledStatuses filled(call, count, given);
    MPI_Status* const statuses = filled.get();
    const int code = awaited.test(call, flag, next, count, handles, flag, statuses);
    return awaited.end_all(code, flag, statuses);
  }
};

// MPI_Testsome and MPI_Waitsome.
template <bool kIsPoll>
struct Some : Polls<kIsPoll> {
  static int handle(Call& call, auto next, int count, MPI_Request* handles, int* done, int* indices,
                    MPI_Status* given) {
    const Awaited awaited(call, count, handles);
    const FilledStatuses filled(call, count, given);
    MPI_Status* const statuses = filled.get();
    const int code = kIsPoll
                         ? awaited.test(call, done, next, count, handles, done, indices, statuses)
                         : awaited.wait(call, next, count, handles, done, indices, statuses);
    return awaited.end_some(code, done, indices, statuses);
  }
};

// The request stays, so a later wait ends it.
struct RequestGetStatus : Polls<> {
  static int handle(Call& call, auto next, MPI_Request request, int* flag, MPI_Status* status) {
    return call.poll([&] { describe_request(call, request); }, flag, next, request, flag, status);
  }
};

// The same for several. The argument at kFound says whether any, or how many, are complete.
template <int kFound>
struct RequestsGetStatus : Polls<> {
  static int handle(Call& call, auto next, int count, const MPI_Request* handles, auto... rest) {
    return Awaited(call, count, handles)
        .test(call, argument<kFound>(count, handles, rest...), next, count, handles, rest...);
  }
};

struct Start {
  static int handle(Call& call, auto next, MPI_Request* request) {
    const Awaited starting(call, 1, request);
    return starting.start(call.run(next, request), call.site);
  }
};

struct Startall {
  static int handle(Call& call, auto next, int count, MPI_Request* handles) {
    const Awaited starting(call, count, handles);
    return starting.start(call.run(next, count, handles), call.site);
  }
};

// A function that makes a request which stands for no operation of ours.
struct Unfollowed {
  static int handle(Call& call, auto next, auto... arguments) {
    const int code = call.run(next, arguments...);
    return pass_over(call.log, code, argument<-1>(arguments...));
  }
};

struct Cancel {
  static int handle(Call& call, int (*next)(MPI_Request*), MPI_Request* request);
};

struct RequestFree {
  static int handle(Call& call, int (*next)(MPI_Request*), MPI_Request* request);
};

}  // namespace hpcprof::mpi
