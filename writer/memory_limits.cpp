#include "writer/memory_limits.h"

#include <algorithm>
#include <cstdlib>

#include "common/base/saturating.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "writer/resources.h"

namespace hpcprof {
namespace {

// Nothing for a file that is absent, or says "max".
std::optional<uint64_t> bytes_in_file(const std::string& path) {
  return number_after("\n" + read_small_file(path), "\n");
}

}  // namespace

// In a container the path may be the host's, and the top of the hierarchy is then its cgroup.
void MemoryLimits::find_cgroups(uint64_t node_kib) {
  cgroups_.emplace();
  std::string path;
  const std::string memberships = read_small_file(root_ + "/proc/self/cgroup");
  for (const std::string_view line : split(memberships, '\n')) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const auto controllers = split(line.substr(first + 1, second - first - 1), ',');
    is_version_1_ = std::ranges::count(controllers, "memory") > 0;
    if (is_version_1_ || line.starts_with("0::")) path = line.substr(second + 1);
    if (is_version_1_) break;
  }
  if (!path.starts_with('/')) return;
  if (path == "/") path.clear();
  const std::string top = root_ + (is_version_1_ ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup");
  for (;; path.resize(path.rfind('/'))) {
    const auto limit =
        bytes_in_file(top + path + (is_version_1_ ? "/memory.limit_in_bytes" : "/memory.max"));
    if (limit && *limit >> 10 < node_kib) cgroups_->push_back({top + path, *limit >> 10});
    if (path.empty()) return;
  }
}

// The cache of files fills any limit, and gives way when memory is needed.
std::optional<uint64_t> MemoryLimits::used_kib(const Cgroup& cgroup) const {
  const auto all = bytes_in_file(cgroup.directory +
                                 (is_version_1_ ? "/memory.usage_in_bytes" : "/memory.current"));
  const std::string statistics = read_small_file(cgroup.directory + "/memory.stat");
  const std::string lead = is_version_1_ ? "\ntotal_" : "\n";
  const auto active = number_after(statistics, lead + "active_file ");
  const auto inactive = number_after(statistics, lead + "inactive_file ");
  if (!all || !active || !inactive) return std::nullopt;
  const uint64_t cache =
      *active + *inactive + number_after(statistics, "\nslab_reclaimable ").value_or(0);
  return saturating_sub(*all, cache) >> 10;
}

std::optional<format::MemoryLimit> MemoryLimits::look(const format::ResidentMemory& own) {
  constexpr uint64_t kGrowthKib = 1024;
  constexpr uint32_t kQuietFlushes = 7;
  if (flushes_to_skip_ > 0 && own.resident_kib < resident_kib_ + kGrowthKib) {
    --flushes_to_skip_;
    return std::nullopt;
  }
  flushes_to_skip_ = kQuietFlushes;
  resident_kib_ = own.resident_kib;

  const std::string node = read_small_file(root_ + "/proc/meminfo");
  const auto total = number_after(node, "MemTotal:");
  const auto available = number_after(node, "\nMemAvailable:");
  if (!total || !available) return std::nullopt;
  if (!cgroups_) find_cgroups(*total);
  uint64_t least_room = std::min(*total, *available);
  format::MemoryLimit tightest{own.time_ns, false, *total, *total - least_room};
  for (const Cgroup& cgroup : *cgroups_) {
    const auto used = used_kib(cgroup);
    if (!used) continue;
    const uint64_t room = saturating_sub(cgroup.limit_kib, *used);
    if (room >= least_room) continue;
    least_room = room;
    tightest = {own.time_ns, true, cgroup.limit_kib, *used};
  }
  return tightest;
}

}  // namespace hpcprof
