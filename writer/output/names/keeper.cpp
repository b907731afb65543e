#include "writer/output/names/keeper.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "common/base/clock.h"
#include "common/base/heap.h"
#include "common/base/saturating.h"
#include "common/base/text.h"
#include "writer/output/descriptors.h"
#include "writer/output/names/claim.h"
#include "writer/output/names/extract.h"

namespace hpcprof::names {
namespace {

using format::KeptPart;

// How often the directory and other processes' claims are looked at again.
constexpr uint64_t kLookPeriod = 2 * kSecond;
constexpr uint64_t kLongestFinish = 2 * kSecond, kLongestStop = 100 * kMillisecond;

// Past this much DWARF, copying takes at most a tenth of a core, which the program may need.
constexpr uint64_t kUnpacedBytes = 32 << 20, kRestPerWork = 9;

// Other processes write too, so the room is measured again after this much.
constexpr uint64_t kMeasurePeriodBytes = 4 << 20;

// The record files come first on a disk that is nearly full.
constexpr uint64_t kSparedDiskBytes = 64 << 20;

// The perf events need most of the descriptors that the process may have.
constexpr size_t kMaxHeldFiles = 128;

bool await_value(const std::atomic<uint32_t>& word, uint32_t wanted, uint64_t patience_ns) {
  const uint64_t deadline = now_ns() + patience_ns;
  for (uint32_t seen = word; seen != wanted; seen = word) {
    const uint64_t now = now_ns();
    if (now >= deadline) return false;
    futex_wait(word, seen, deadline - now);
  }
  return true;
}

uint64_t bytes_in(int directory) {
  uint64_t total = 0;
  alignas(dirent64) std::array<char, 8192> entries{};
  lseek(directory, 0, SEEK_SET);
  for (long size = 0;
       (size = syscall(SYS_getdents64, directory, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      struct stat status {};
      if (fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
          S_ISREG(status.st_mode)) {
        total += static_cast<uint64_t>(status.st_size);
      }
      at += entry->d_reclen;
    }
  }
  return total;
}

// Empty for a module that needs no names, or whose build cannot be told from another.
std::string identity_of(const stacks::Module& module) {
  if (!module.path.starts_with('/') || module.is_own()) return "";
  if (!module.build_id.empty()) return hex(module.build_id);
  return module.stamp != 0 ? hex(module.stamp) : "";
}

}  // namespace

class Keeper::Worker {
 public:
  enum class Pace { kGentle, kFull, kHalted, kEnded };

  Worker(const std::string& run_directory, uint64_t max_bytes, Pace pace)
      : path_(run_directory + "/" + std::string(format::kKeptNamesDirectory)),
        max_bytes_(max_bytes),
        pace_(pace) {}

  // Asks for a round of work at this pace. Returns the ticket to wait for.
  uint32_t ask(Pace pace) {
    pace_ = pace;
    const uint32_t ticket = ++tickets_;
    ++stacks::module_events;
    futex_wake_all(stacks::module_events);
    return ticket;
  }

  bool await(uint32_t ticket, uint64_t patience_ns) const {
    return await_value(answered_, ticket, patience_ns);
  }

  void hold(uint32_t last_id) {
    wanted_id_ = last_id;
    ++stacks::module_events;
    futex_wake_all(stacks::module_events);
    await_value(held_id_, last_id, kLongestHold);
  }

  void run() {
    prctl(PR_SET_NAME, "hpcprof-names");
    for (bool has_ended = false; !has_ended;) {
      const uint32_t events = stacks::module_events, ticket = tickets_;
      has_ended = pace_ == Pace::kEnded;
      open_wanted();
      if (may_work() && open_directory()) {
        keep_all(KeptPart::kSymbols);
        keep_all(KeptPart::kLines);
      }
      if (has_ended && directory_ >= 0) close(directory_);
      if (has_ended) held_.clear();
      answered_ = ticket;
      futex_wake_all(answered_);
      if (!has_ended) futex_wait(stacks::module_events, events, 3600 * kSecond);
    }
  }

 private:
  bool may_work() const { return pace_ <= Pace::kFull && !heap::is_exhausted(); }

  // An open file can still be read when its library has been unloaded and deleted.
  void open_wanted() {
    const uint32_t wanted = wanted_id_;
    if (wanted == held_id_) return;
    for (uint32_t id = held_id_ + 1; id <= wanted; ++id) {
      const stacks::Module* const module = stacks::finished_module(id);
      if (module == nullptr || module->is_program || identity_of(*module).empty()) continue;
      for (const KeptPart part : {KeptPart::kSymbols, KeptPart::kLines}) {
        const std::vector<bool>& settled = settled_[static_cast<size_t>(part)];
        if (held_.size() >= kMaxHeldFiles || (id < settled.size() && settled[id])) continue;
        held_[{id, part}] = ElfSource::of_module(*module);
      }
    }
    held_id_ = wanted;
    futex_wake_all(held_id_);
  }

  // A directory that has moved is still written to. If it was deleted, all is kept anew.
  bool open_directory() {
    struct stat status {};
    if (directory_ >= 0 && fstat(directory_, &status) == 0 && status.st_nlink > 0) return true;
    if (directory_ >= 0) close(directory_);
    settled_ = {};
    mkdir(path_.c_str(), 0777);
    directory_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory_ >= 0;
  }

  // The program comes before its libraries.
  void keep_all(KeptPart part) {
    std::vector<bool>& settled = settled_[static_cast<size_t>(part)];
    for (const bool is_program : {true, false}) {
      for (uint32_t id = 1; id <= stacks::last_module_id() && may_work(); ++id) {
        const stacks::Module* const module = stacks::finished_module(id);
        if (id >= settled.size()) settled.resize(id + 1);
        if (module == nullptr || module->is_program != is_program || settled[id]) continue;
        settled[id] = keep(*module, part);
        if (settled[id]) held_.erase({id, part});
      }
    }
  }

  // False if it is to be tried again.
  bool keep(const stacks::Module& module, KeptPart part) {
    const std::string identity = identity_of(module);
    if (identity.empty()) return true;
    Claim claim(directory_, format::kept_file_name(identity, part));
    if (claim.state() != Claim::State::kHeld) return claim.state() == Claim::State::kSettled;
    auto held = held_.extract({module.id, part});
    std::unique_ptr<ElfSource> binary = held ? std::move(held.mapped()) : nullptr;
    if (!binary || !binary->is_unchanged()) binary = ElfSource::of_module(module);
    if (!binary && part == KeptPart::kSymbols) binary = ElfSource::of_memory(module);
    if (!binary) return true;
    const Extract extract(std::move(binary), part);
    if (extract.bytes() == 0 || copy(extract, part, claim)) {
      claim.commit();
    } else if (may_work()) {
      claim.commit_instead(format::kRefusedPart);  // No other process need try.
    } else {
      return false;
    }
    return true;
  }

  bool copy(const Extract& extract, KeptPart part, const Claim& claim) {
    uint64_t room = 0, began_ns = now_ns();
    uint32_t modules = stacks::last_module_id();
    return extract.pack([&](std::string_view frame, size_t unpacked) {
      open_wanted();
      if (room < frame.size()) room = std::min(room_for(part), kMeasurePeriodBytes);
      if (room < frame.size() || !may_work() || !claim.append(frame)) return false;
      room -= frame.size();
      if (part == KeptPart::kSymbols) return true;
      line_bytes_ += unpacked;
      if (line_bytes_ > kUnpacedBytes) rest(kRestPerWork * (now_ns() - began_ns));
      if (modules != stacks::last_module_id()) {  // New symbols do not wait for a long copy.
        modules = stacks::last_module_id();
        keep_all(KeptPart::kSymbols);
        room = 0;
      }
      began_ns = now_ns();
      return true;
    });
  }

  void rest(uint64_t ns) const {
    const uint32_t events = stacks::module_events;
    if (pace_ == Pace::kGentle) futex_wait(stacks::module_events, events, std::min(ns, kSecond));
  }

  // Lines leave a quarter for the symbols of libraries that are used later.
  uint64_t room_for(KeptPart part) const {
    const uint64_t limit = part == KeptPart::kSymbols ? max_bytes_ : max_bytes_ - max_bytes_ / 4;
    struct statfs disk {};
    if (fstatfs(directory_, &disk) == 0 && disk.f_blocks != 0 &&
        disk.f_bavail * static_cast<uint64_t>(disk.f_bsize) < kSparedDiskBytes) {
      return 0;
    }
    return saturating_sub(limit, bytes_in(directory_));
  }

  const std::string path_;
  const uint64_t max_bytes_;
  std::atomic<Pace> pace_;
  std::atomic<uint32_t> tickets_ = 0, answered_ = 0;
  int directory_ = -1;
  std::array<std::vector<bool>, 2> settled_;           // By part and module.
  std::atomic<uint32_t> wanted_id_ = 0, held_id_ = 0;  // Of the last module to open.
  std::map<std::pair<uint32_t, KeptPart>, std::unique_ptr<ElfSource>> held_;
  uint64_t line_bytes_ = 0;
};

Keeper::Keeper(std::string run_directory, uint64_t max_bytes, CreateThread create_thread)
    : run_directory_(std::move(run_directory)),
      max_bytes_(max_bytes),
      create_thread_(create_thread) {}

Keeper::~Keeper() {
  if (!worker_) return;
  if (worker_->await(worker_->ask(Worker::Pace::kEnded), kLongestFinish)) {
    pthread_join(thread_, nullptr);
    return;
  }
  pthread_detach(thread_);  // It is stuck in the file system, and will need its state.
  [[maybe_unused]] const Worker* const leaked = worker_.release();
}

void Keeper::keep_up() {
  has_directory_ = true;
  if (now_ns() < next_look_ns_ || stacks::last_module_id() == 0) return;
  next_look_ns_ = now_ns() + kLookPeriod;
  if (worker_) {
    worker_->ask(Worker::Pace::kGentle);
  } else {
    start_worker();
  }
}

void Keeper::hold_binaries() {
  if (!worker_) start_worker();
  if (worker_) worker_->hold(stacks::last_module_id());
}

void Keeper::start_worker() {
  // In a table that it shares, the program could close a descriptor and reuse its number.
  if (run_directory_.empty() || !descriptors_are_private()) return;
  worker_ = std::make_unique<Worker>(
      run_directory_, max_bytes_, has_directory_ ? Worker::Pace::kGentle : Worker::Pace::kHalted);
  const auto body = [](void* worker) -> void* {
    static_cast<Worker*>(worker)->run();
    return nullptr;
  };
  if (start_quiet_thread(create_thread_, thread_, body, worker_.get()) != 0) worker_.reset();
}

void Keeper::finish() {
  next_look_ns_ = 0;
  if (!worker_) return;
  worker_->await(worker_->ask(Worker::Pace::kFull), kLongestFinish);
  worker_->await(worker_->ask(Worker::Pace::kHalted), kLongestStop);
}

}  // namespace hpcprof::names
