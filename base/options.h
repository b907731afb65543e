// The recording options. One table gives the flags, the variables, --help and docs/options.md.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace hpcprof {

// The sources of events, in the order of kSourceNames.
enum class Source { kCpu, kMpi, kCuda, kNvtx };
inline constexpr std::string_view kSourceNames[] = {"cpu", "mpi", "cuda", "nvtx"};
constexpr size_t kSourceCount = std::size(kSourceNames);

enum class SamplerChoice { kAuto, kPerf, kTimer };

enum class CaptureRange { kNone, kPcontrol, kCudaProfilerApi, kNvtx };

struct Options {
  std::string output;
  std::bitset<kSourceCount> listed;   // By --trace.
  std::vector<std::string> untraced;  // Named by --trace, but beyond this version.
  uint64_t frequency = 0;
  SamplerChoice sampler = SamplerChoice::kAuto;
  uint64_t threshold_ns = 0;
  uint64_t max_size = 0;
  uint64_t delay_ns = 0;
  uint64_t duration_ns = 0;  // 0: to the end.
  CaptureRange capture = CaptureRange::kNone;
  std::string capture_name;  // For kNvtx.
  RankSet ranks;
  bool stats = false;
  bool call_stack = false;
  bool cuda_memory_usage = false;
  std::string cupti;  // Empty: search for it.
  bool wants_gpu_counters = false;

  bool traces(Source source) const {
    return source == Source::kCpu ? frequency != 0 : listed[static_cast<size_t>(source)];
  }

  // It may be untraced and still open the window.
  bool needs(Source source) const {
    return traces(source) || (source == Source::kNvtx && capture == CaptureRange::kNvtx);
  }
};

struct OptionSpec {
  std::string_view name;
  char letter;                  // Or 0.
  std::string_view value_name;  // Empty for a switch.
  std::string_view default_value;
  std::string_view help;
  // Stores a value. If it is bad, changes nothing and returns what to give instead.
  std::string (*apply)(std::string_view value, Options& options);

  // HPCPROF_MAX_SIZE for max-size.
  std::string variable() const;
};

std::span<const OptionSpec> option_table();

Options default_options();

// Reads the HPCPROF_* variables. A bad one is removed, so that no child complains of it again,
// and gives a line in `complaints` and the default.
Options options_from_environment(std::vector<std::string>& complaints);

// The line that tells of what was asked for but is beyond this version, or nothing.
std::string untraced_notice(const Options& options);

}  // namespace hpcprof
