#include "collectors/osrt/names.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "common/base/arch/calls.h"
#include "common/base/arch/system_call.h"
#include "common/base/secrets.h"
#include "common/base/text.h"

namespace hpcprof::osrt {
namespace {

constexpr size_t kMaxNames = 100'000, kMaxNameBytes = 16 << 20;

bool is_hpcprof(const stacks::Mapping& mapping) {
  return file_name(mapping.module->path).starts_with("libhpcprof");
}

// We call libc by name, and the program's handlers and parallel regions through pointers. If one of
// those ends by jumping to libc, the return address is ours but the call is not.
bool is_own_call(const stacks::Mapping& caller, uint64_t return_address) {
  if (is_hpcprof(caller)) return caller.range.holds(arch::address_in_call(return_address));
  const std::string_view name = file_name(caller.module->path);
  return name.starts_with("libcupti") || name.starts_with("libnvperf_");
}

bool is_regular_file(int descriptor) {
  struct stat status {};
  return arch::system_call(SYS_fstat, descriptor, reinterpret_cast<uint64_t>(&status)) == 0 &&
         S_ISREG(status.st_mode);
}

}  // namespace

std::string name_behind(int descriptor) {
  const std::string link = "/proc/thread-self/fd/" + std::to_string(descriptor);
  const std::unique_ptr<char[]> buffer(new char[PATH_MAX]);
  const int64_t size =
      arch::system_call(SYS_readlinkat, AT_FDCWD, reinterpret_cast<uint64_t>(link.c_str()),
                        reinterpret_cast<uint64_t>(buffer.get()), PATH_MAX);
  if (size <= 0) {
    const bool is_open = arch::system_call(SYS_fcntl, descriptor, F_GETFD) >= 0;
    return is_open ? "[descriptor " + std::to_string(descriptor) + "]" : "";
  }
  return name_of_link_target({buffer.get(), static_cast<size_t>(size)});
}

uint32_t Sites::learn(Call call, uint32_t generation, std::atomic<Cached>* cached) {
  const ErrnoKeeper keep;
  const uint64_t address = call.address - 1;
  const auto mapping = stacks::find_mapping(address);
  uint32_t site = kUnrecorded;
  if (mapping && is_own_call(*mapping, call.address)) {
    site = kOwnCall;
  } else if (call.name[0] != '\0') {
    Call code{call.name, mapping ? mapping->name(address) : stacks::code_address(0, address)};
    if (mapping && is_hpcprof(*mapping)) code.address = 0;
    const uint32_t* known = by_code_.find(code.hash(), code);
    if (known == nullptr && by_code_.size() >= kMaxNames) {
      code.address = 0;
      known = by_code_.find(code.hash(), code);
    }
    site = known != nullptr ? *known : recorder_.new_site(Source::kOsrt, code.name, code.address);
    if (known == nullptr) by_code_.add(code.hash(), code, site);
  }
  if (cached != nullptr) {
    *cached = {generation, site};
  } else if (by_address_.size() < kMaxNames) {
    by_address_.add(call.hash(), call, Cached{generation, site});
  }
  return site;
}

uint32_t Files::learn(int descriptor) {
  if (descriptor < 0 || !is_own_process()) return format::kNoFile;
  const std::string name = name_behind(descriptor);
  const uint32_t file = name.empty() ? format::kNoFile : enter(name, descriptor).id;
  keep(descriptor, file);
  return file;
}

void Files::forget_from(int lowest) {
  for (int descriptor = std::max(lowest, 0); descriptor < kKeptDescriptors; ++descriptor) {
    by_descriptor_[descriptor].store(format::kNoFile, std::memory_order_relaxed);
  }
  changes += kOneChange;
}

Files::Name& Files::enter(std::string_view name, int descriptor, bool is_regular) {
  constexpr std::string_view kRest = "[other]";
  const uint64_t hash = hash_bytes(name);
  if (Name* known = by_name_.find(hash, name)) return *known;
  if (name != kRest && (by_name_.size() >= kMaxNames || name_bytes_ >= kMaxNameBytes)) {
    recorder_.count(LossKind::kFilesMerged);
    return enter(kRest, -1);
  }
  const uint32_t id = ++last_id_;
  name_bytes_ += name.size();
  if (descriptor >= 0) is_regular = is_regular_file(descriptor);
  recorder_.define(format::File{id, mask_secrets(name), is_regular});
  return by_name_.add(hash, std::string(name), id, name == kRest);
}

}  // namespace hpcprof::osrt
