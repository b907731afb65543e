// The numbers that one recording gives to call sites and files. All of it is safe in a signal
// handler, has no cancellation point, needs little stack and leaves errno alone.
#pragma once

#include <unistd.h>

#include <string>

#include "collectors/osrt/shared_map.h"
#include "writer/recorder.h"

namespace hpcprof::osrt {

class Sites {
 public:
  static constexpr uint32_t kOwnCall = 0, kUnrecorded = UINT32_MAX;

  explicit Sites(Recorder& recorder) : recorder_(recorder) {}

  // kOwnCall if the profiler, or a library that it uses, is the caller. Otherwise kUnrecorded if
  // `name`, which is a literal, is empty.
  uint32_t find(const char* name, uint64_t return_address) {
    const Call call{name, return_address};
    const uint32_t generation = stacks::unload_generation.load(std::memory_order_relaxed);
    std::atomic<Cached>* cached = by_address_.find(call.hash(), call);
    if (cached != nullptr) [[likely]] {
      const Cached known = cached->load(std::memory_order_relaxed);
      if (known.generation == generation) return known.site;
    }
    return learn(call, generation, cached);
  }

 private:
  struct Call {
    const char* name;
    uint64_t address;

    uint64_t hash() const { return address ^ reinterpret_cast<uint64_t>(name) << 20; }
    bool operator==(const Call&) const = default;
  };

  struct alignas(8) Cached {
    uint32_t generation, site;
  };

  uint32_t learn(Call call, uint32_t generation, std::atomic<Cached>* cached);

  Recorder& recorder_;
  SharedMap<Call, std::atomic<Cached>> by_address_;
  SharedMap<Call, uint32_t> by_code_;  // By stacks::CodeAddress, which outlasts a dlclose.
};

// The kernel says what a descriptor leads to, so it does not matter how the program came by it. The
// answer is kept until the descriptor is closed; forgetting one too often only costs time.
class Files {
 public:
  explicit Files(Recorder& recorder) : recorder_(recorder) {}

  // kNoFile if it is not open.
  uint32_t find(int descriptor) {
    const uint32_t file = known(descriptor);
    return file != format::kNoFile ? file : learn(descriptor);
  }

  uint32_t known(int descriptor) const {
    return is_kept(descriptor) ? by_descriptor_[descriptor].load(std::memory_order_relaxed)
                               : format::kNoFile;
  }

  uint32_t learn(int descriptor);
  // For one that was opened by this absolute path, which becomes the name of a regular file.
  uint32_t learn(int descriptor, std::string_view path);

  void forget(int descriptor) { keep(descriptor, format::kNoFile); }
  void forget_from(int lowest);

  // False in a child made by vfork or clone, whose descriptors are its own.
  bool is_own_process() const { return getpid() == pid_; }

 private:
  static constexpr int kKeptDescriptors = 16 << 10;
  static bool is_kept(int descriptor) { return descriptor >= 0 && descriptor < kKeptDescriptors; }

  uint32_t keep(int descriptor, uint32_t file) {
    if (is_kept(descriptor)) by_descriptor_[descriptor].store(file, std::memory_order_release);
    return file;
  }
  uint32_t number_of(std::string_view name, int descriptor);
  uint32_t add(uint64_t hash, std::string_view name, bool is_regular);

  Recorder& recorder_;
  const pid_t pid_ = getpid();
  std::array<std::atomic<uint32_t>, kKeptDescriptors> by_descriptor_{};
  SharedMap<std::string, uint32_t, 15> by_name_;
  std::atomic<uint32_t> last_id_ = 0;
  std::atomic<size_t> name_bytes_ = 0;
};

}  // namespace hpcprof::osrt
