#include "collectors/osrt/call.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstring>

#include "collectors/osrt/names.h"
#include "collectors/osrt/paths.h"

namespace hpcprof::osrt {
namespace {

struct Recording {
  explicit Recording(Recorder& recorder) : sites(recorder), files(recorder) {}

  Sites sites;
  Files files;
};

std::atomic<Recording*> current_recording;

// What ungetc has given back, so that a reader who peeks does not count each byte twice.
struct PushedBack {
  uint32_t file, bytes;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local PushedBack pushed_back{};

Word call_with(void* function, const Arguments& a) {
  using Untyped = Word (*)(Word, Word, Word, Word, Word, Word);
  return reinterpret_cast<Untyped>(function)(a[0], a[1], a[2], a[3], a[4], a[5]);
}

// Negative for a stream in memory.
int descriptor_of(FILE* file) {
  const ErrnoKeeper keep;
  return file != nullptr ? fileno_unlocked(file) : -1;
}

// Negative where there is none, as in a pipe.
int64_t position_in(FILE* file) {
  const ErrnoKeeper keep;
  return ftello(file);
}

struct Target {
  FILE* stream = nullptr;
  int descriptor = -1;
};

// What the call is given to work on.
Target target_of(FilePlace place, const Arguments& arguments) {
  const Word argument = arguments[place.position];
  const auto of_stream = [](FILE* file) { return Target{file, descriptor_of(file)}; };
  switch (place.kind) {
    case FilePlace::kDescriptorArgument:
    case FilePlace::kMany:
      return {nullptr, static_cast<int>(argument)};
    case FilePlace::kStreamArgument:
      return of_stream(reinterpret_cast<FILE*>(argument));
    case FilePlace::kStreamResult:
      return place.is_closed ? of_stream(reinterpret_cast<FILE*>(argument)) : Target{};
    case FilePlace::kDirectoryArgument:
      return {nullptr, argument != 0 ? dirfd(reinterpret_cast<DIR*>(argument)) : -1};
    case FilePlace::kStdin:
      return of_stream(stdin);
    case FilePlace::kStdout:
      return of_stream(stdout);
    default:
      return {};
  }
}

// Both before and after a close: another thread may get the number while the call is under way.
void forget_if_closed(Files& files, FilePlace place, int descriptor) {
  if (!place.is_closed) [[likely]] {
    return;
  }
  place.kind == FilePlace::kMany ? files.forget_from(descriptor) : files.forget(descriptor);
}

uint32_t learn_result(Files& files, PathUse use, const Arguments& arguments, uint64_t changes,
                      int descriptor) {
  if (use == kNoPath) return files.learn(descriptor);
  const size_t at = use == kPathInBase ? 1 : 0;
  const Opening opening{use == kPathInBase ? static_cast<int>(arguments[0]) : AT_FDCWD,
                        reinterpret_cast<const char*>(arguments[at]),
                        use == kPath ? 0 : static_cast<int>(arguments[at + 1]), changes};
  return learn_opened(files, opening, descriptor);
}

uint64_t bytes_of(ByteRule rule, const Arguments& arguments, Word result) {
  const auto length = [](Word text) { return std::strlen(reinterpret_cast<const char*>(text)); };
  const uint64_t count = static_cast<int64_t>(result) > 0 ? result : 0;
  const auto as_int = static_cast<int>(result);
  switch (rule.count) {
    case kResult:
    case kCopied:
      return count;
    case kUnlessPeeking:
      return (arguments[rule.position] & MSG_PEEK) != 0 ? 0 : count;
    case kIntResult:
      return static_cast<uint64_t>(std::max(as_int, 0));
    case kItems:
      return result * arguments[rule.position];
    case kResultText:
      return result != 0 ? length(result) : 0;
    case kText:
      return as_int >= 0 ? length(arguments[0]) : 0;
    case kTextAndNewline:
      return as_int >= 0 ? length(arguments[0]) + 1 : 0;
    case kCharacter:
      return as_int != EOF ? 1 : 0;
    default:
      return 0;
  }
}

void settle_pushed_back(const Function& function, Word result, OsCallEntry& entry) {
  if (function.bytes.count == kPushedBack && static_cast<int>(result) != EOF) {
    pushed_back = {entry.file, pushed_back.file == entry.file ? pushed_back.bytes + 1 : 1};
  } else if (entry.effect == format::FileEffect::kBufferedRead && entry.file == pushed_back.file) {
    const auto again = static_cast<uint32_t>(std::min<uint64_t>(pushed_back.bytes, entry.bytes));
    entry.bytes -= again;
    pushed_back.bytes -= again;
  }
}

// False if the entry has to be dropped, which the recording thread counts.
[[gnu::noinline]] bool attend(ThreadLog& log, const Files& files, uint64_t place) {
  OsCallQueue& queue = *log.os_calls;
  const auto is_free = [&] { return queue.is_free(place); };
  if (is_free()) {
    log.recorder.wake();
    queue.gave_up = false;
  } else {
    queue.gave_up = queue.gave_up || !files.is_own_process() || !log.recorder.await_drain(is_free);
  }
  return !queue.gave_up;
}

void push(ThreadLog& log, const Files& files, const OsCallEntry& entry) {
  OsCallQueue& queue = *log.os_calls;
  const uint64_t place = queue.claim();
  if (!queue.needs_attention(place) || attend(log, files, place)) queue.fill(place, entry);
}

}  // namespace

void begin_recording(Recorder& recorder) {
  current_recording = new Recording(recorder);
  pushed_back = {};
}

Word trace(const Function& function, void* next, const Arguments& arguments,
           const void* return_address) {
  Recording& recording = *current_recording.load(std::memory_order_acquire);
  Files& files = recording.files;
  const FilePlace place = function.file;
  ThreadLog* const log = current_log;
  const bool may_record = log != nullptr && log->os_calls != nullptr && function.name[0] != '\0';
  if (!may_record && !place.is_closed) return call_with(next, arguments);
  const uint32_t site = recording.sites.find(function.name, reinterpret_cast<Word>(return_address));
  if (site == Sites::kOwnCall) return call_with(next, arguments);

  const Target target = target_of(place, arguments);
  if (target.stream != nullptr && target.descriptor < 0) return call_with(next, arguments);
  OsCallEntry entry{0, 0, 0, site, format::kNoFile, function.effect, false, true};
  if (target.descriptor >= 0) {
    entry.file = place.is_closed ? files.known(target.descriptor) : files.find(target.descriptor);
  }
  const int64_t from = function.bytes.count == kAdvance ? position_in(target.stream) : 0;
  forget_if_closed(files, place, target.descriptor);
  const uint64_t changes = directory_changes;
  if (may_record) entry.begin_ticks = log->now();
  const Word result = call_with(next, arguments);
  // A handler that interrupted the call may have forked.
  const bool records = may_record && current_log == log;
  if (records) entry.end_ticks = log->now();
  forget_if_closed(files, place, target.descriptor);
  if (!records) return result;

  if (place.kind == FilePlace::kDescriptorResult || place.kind == FilePlace::kStreamResult) {
    const int opened = place.kind == FilePlace::kStreamResult
                           ? descriptor_of(reinterpret_cast<FILE*>(result))
                           : static_cast<int>(result);
    entry.file = learn_result(files, function.path, arguments, changes, opened);
  }
  entry.bytes = bytes_of(function.bytes, arguments, result);
  entry.bytes_unknown = function.bytes.count == kUnknownBytes;
  if (function.bytes.count == kAdvance) {
    const int64_t to = position_in(target.stream);
    entry.bytes_unknown = from < 0 || to < from;
    entry.bytes = entry.bytes_unknown ? 0 : static_cast<uint64_t>(to - from);
  }
  if (target.stream != nullptr) settle_pushed_back(function, result, entry);
  push(*log, files, entry);
  if (function.bytes.count == kCopied) {
    entry.file = files.find(static_cast<int>(arguments[function.bytes.position]));
    entry.effect = format::FileEffect::kRead;
    entry.is_call = false;
    push(*log, files, entry);
  }
  return result;
}

Word trace_change(const Function& function, void* next, const Arguments& arguments,
                  const void* return_address) {
  ++directory_changes;
  const Word result = trace(function, next, arguments, return_address);
  directory_changes += kOneChange - 1;
  return result;
}

}  // namespace hpcprof::osrt
