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

// It takes a word at a time, where hash_bytes takes a byte.
constexpr std::hash<std::string_view> hash_of_name;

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

// Unlike fstat, this does not make a network file system ask its server.
bool is_regular_file(int descriptor) {
  struct statx status {};
  return arch::system_call(SYS_statx, descriptor, reinterpret_cast<uint64_t>(""),
                           AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE,
                           reinterpret_cast<uint64_t>(&status)) == 0 &&
         S_ISREG(status.stx_mode);
}

// The kernel's name for what the descriptor leads to. Empty if it is not open.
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

}  // namespace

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
  return keep(descriptor, name.empty() ? format::kNoFile : number_of(name, descriptor));
}

// The report knows a device or a pipe by its name, so a link to one has to be resolved.
uint32_t Files::learn(int descriptor, std::string_view path) {
  const uint64_t hash = hash_of_name(path);
  if (const uint32_t* known = by_name_.find(hash, path)) return keep(descriptor, *known);
  return is_regular_file(descriptor) ? keep(descriptor, add(hash, path, true)) : learn(descriptor);
}

void Files::forget_from(int lowest) {
  for (int descriptor = std::max(lowest, 0); descriptor < kKeptDescriptors; ++descriptor) {
    by_descriptor_[descriptor].store(format::kNoFile, std::memory_order_relaxed);
  }
}

uint32_t Files::number_of(std::string_view name, int descriptor) {
  const uint64_t hash = hash_of_name(name);
  const uint32_t* known = by_name_.find(hash, name);
  return known != nullptr ? *known
                          : add(hash, name, descriptor >= 0 && is_regular_file(descriptor));
}

uint32_t Files::add(uint64_t hash, std::string_view name, bool is_regular) {
  constexpr std::string_view kRest = "[other]";
  constexpr uint64_t kTotals = 3;  // Of opening, of reading or writing, and of closing.
  if (name != kRest && (by_name_.size() >= kMaxNames || name_bytes_ >= kMaxNameBytes ||
                        !recorder_.name_budget().admit(name.size(), kTotals))) {
    recorder_.count(LossKind::kFilesMerged);
    return number_of(kRest, -1);
  }
  const uint32_t id = ++last_id_;
  name_bytes_ += name.size();
  recorder_.define(format::File{id, mask_secrets(name), is_regular});
  return by_name_.add(hash, std::string(name), id);
}

}  // namespace hpcprof::osrt
