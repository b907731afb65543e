#include "common/options/options.h"

#include <regex.h>

#include <algorithm>
#include <optional>

#include "common/base/system.h"
#include "common/base/text.h"
#include "common/options/launch.h"
#include "common/options/output_path.h"

namespace hpcprof {
namespace {

constexpr uint64_t kHighestFrequency = 10'000;
constexpr uint64_t kRooflineFrequency = 250;  // So that a short run has enough bursts.
constexpr uint64_t kLowestGpuFrequency = 10;
constexpr uint64_t kSmallestFile = 16 << 10;
constexpr uint64_t kOsThresholdNs = 10 * kMicrosecond;

constexpr std::string_view kDefaultSources = "cpu,mpi,cuda,nccl,nvtx,openmp,openacc";

// Names that people bring from other profilers' command lines.
constexpr std::string_view kUntracedSources[] = {"opengl", "cublas", "cudnn", "cusparse", "ucx"};

template <class Value>
std::string store(const std::optional<Value>& parsed, Value& field, std::string_view wanted) {
  if (!parsed) return std::string(wanted);
  field = *parsed;
  return {};
}

std::optional<size_t> index_in(std::span<const std::string_view> names, std::string_view text) {
  const auto found = std::find(names.begin(), names.end(), lower(trim(text)));
  if (found == names.end()) return std::nullopt;
  return found - names.begin();
}

std::string store_switch(std::string_view text, bool& field) {
  constexpr std::string_view kWords[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
  const auto index = index_in(kWords, text);
  if (!index) return "true or false";
  field = *index % 2 == 1;
  return {};
}

std::string apply_output(std::string_view text, Options& options) {
  if (!is_valid_output_pattern(text)) {
    return "a directory, in which % begins %h, %p, %q{VARIABLE} or %%";
  }
  options.output = text;
  return {};
}

std::string apply_trace(std::string_view text, Options& options) {
  constexpr std::string_view kWanted =
      "a list of cpu, mpi, cuda, nccl, nvtx, openmp, openacc, osrt and heap, or none";
  std::bitset<kSourceCount> listed;
  std::vector<std::string> untraced;
  auto names = split(text, ',');
  if (names.empty()) return std::string(kWanted);
  if (names.front().starts_with('+')) {
    for (const std::string_view name : split(kDefaultSources, ',')) names.push_back(name);
  }
  for (std::string_view name : names) {
    if (name.starts_with('+')) name.remove_prefix(1);
    if (const auto source = index_in(kSourceNames, name)) {
      listed[*source] = true;
    } else if (lower(name) == "syscall") {
      listed[static_cast<size_t>(Source::kOsrt)] = true;
    } else if (index_in(kUntracedSources, name)) {
      untraced.push_back(lower(name));
    } else if (lower(name) != "none" || names.size() > 1) {
      return std::string(kWanted);
    }
  }
  options.listed = listed;
  options.untraced = untraced;
  return {};
}

template <uint64_t Options::*kField, uint64_t kLowest>
std::string apply_frequency(std::string_view text, Options& options) {
  std::string digits = lower(trim(text));
  if (digits.ends_with("hz")) digits.resize(digits.size() - 2);
  const uint64_t frequency = parse_count(digits).value_or(UINT64_MAX);
  const bool is_allowed = frequency == std::clamp(frequency, kLowest, kHighestFrequency);
  return store(is_allowed ? std::optional(frequency) : std::nullopt, options.*kField,
               "a whole number from " + std::to_string(kLowest) + " to " +
                   std::to_string(kHighestFrequency));
}

std::string apply_sampler(std::string_view text, Options& options) {
  constexpr std::string_view kChoices[] = {"auto", "perf", "timer"};
  const auto index = index_in(kChoices, text);
  if (!index) return "auto, perf or timer";
  options.sampler = static_cast<SamplerChoice>(*index);
  return {};
}

std::string apply_threshold(std::string_view text, Options& options) {
  const bool is_auto = lower(trim(text)) == "auto";
  const std::optional<uint64_t> ns = is_auto ? 0 : parse_time(text, BareNumber::kRefused);
  if (ns) options.os_threshold_ns = is_auto ? kOsThresholdNs : *ns;
  return store(ns, options.threshold_ns, "a time with its unit, such as 10us or 1ms");
}

std::string apply_max_size(std::string_view text, Options& options) {
  auto size = parse_size(text);
  if (size < kSmallestFile) size.reset();
  return store(size, options.max_size, "a size of at least 16K, such as 200M or 1G");
}

template <uint64_t Options::*kField>
std::string apply_seconds(std::string_view text, Options& options) {
  return store(parse_time(text, BareNumber::kSeconds), options.*kField,
               "seconds, or a time such as 500ms or 2min");
}

std::string apply_capture_range(std::string_view text, Options& options) {
  constexpr std::string_view kChoices[] = {"none", "pcontrol", "cudaprofilerapi", "nvtx"};
  const size_t colon = text.find(':');
  const auto index = index_in(kChoices, text.substr(0, colon));
  const auto name = colon == std::string_view::npos ? "" : trim(text.substr(colon + 1));
  if (!index || (static_cast<CaptureRange>(*index) == CaptureRange::kNvtx) == name.empty()) {
    return "pcontrol, cudaProfilerApi, nvtx:NAME or none";
  }
  options.capture = static_cast<CaptureRange>(*index);
  options.capture_name = name;
  return {};
}

std::string apply_ranks(std::string_view text, Options& options) {
  return store(RankSet::parse(text), options.ranks, "ranks and ranges, such as 0,4-7, or all");
}

template <bool Options::*kField>
std::string apply_switch(std::string_view text, Options& options) {
  return store_switch(text, options.*kField);
}

std::string apply_cupti(std::string_view text, Options& options) {
  options.cupti = lower(text) == "auto" ? "" : text;
  return {};
}

std::vector<std::string> names_in(std::string_view list) {
  std::vector<std::string> names;
  if (lower(trim(list)) == "none") return names;
  for (const std::string_view name : split(list, ',')) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  return names;
}

// A value can follow a colon (cycles:c=1) or a PMU's name and a slash (cpu/event=0x3c/).
std::string apply_events(std::string_view text, Options& options) {
  if (split(text, ',').empty()) return "a list of CPU counters, such as cycles,instructions";
  if (const size_t first = text.find_first_of("=:/"); first < text.size() && text[first] == '=') {
    return "a list of CPU counters; to set a variable, write env NAME=VALUE before the program";
  }
  if (split(text, ',').size() > 100) return "at most 100 CPU counters";
  options.events = names_in(text);
  return {};
}

std::string apply_cache_sizes(std::string_view text, Options& options) {
  constexpr size_t kLevels = 3;
  constexpr uint64_t kLeast[kLevels] = {4 << 10, 128 << 10, 128 << 10};
  constexpr uint64_t kLargest[kLevels] = {128 << 10, 64 << 20, 2ULL << 30};
  constexpr std::string_view kWanted =
      "auto, or three rising sizes such as 32K,1M,4M: L1 from 4K to 128K, L2 from 128K to 64M and "
      "L3 up to 2G";
  std::vector<uint64_t> sizes;
  if (lower(trim(text)) != "auto") {
    for (const std::string_view size : split(text, ',')) {
      sizes.push_back(parse_size(size).value_or(0));
    }
    if (sizes.size() != kLevels || !std::ranges::is_sorted(sizes)) return std::string(kWanted);
  }
  for (size_t level = 0; level < kLevels && level < sizes.size(); ++level) {
    if (sizes[level] < kLeast[level] || sizes[level] > kLargest[level]) return std::string(kWanted);
  }
  options.cache_sizes = sizes;
  return {};
}

std::string apply_set(std::string_view text, Options& options) {
  const auto index = index_in(kMetricSetNames, text);
  if (!index) return "basic, roofline, full or none";
  options.set = static_cast<MetricSet>(*index);
  return {};
}

std::string apply_replay_mode(std::string_view text, Options& options) {
  const auto index = index_in(kReplayModeNames, text);
  if (!index) return "none or kernel";
  options.replay_mode = static_cast<ReplayMode>(*index);
  return {};
}

// Each name stands for the smallest set that has its figures.
std::string apply_section(std::string_view text, Options& options) {
  constexpr std::string_view kInBasic[] = {"launchstats", "occupancy"};
  constexpr std::string_view kInFull[] = {"speedoflight",
                                          "computeworkloadanalysis",
                                          "memoryworkloadanalysis",
                                          "memoryworkloadanalysis_chart",
                                          "memoryworkloadanalysis_tables",
                                          "schedulerstats",
                                          "warpstatestats",
                                          "instructionstats"};
  constexpr std::string_view kWanted =
      "a name with Roofline in it, or SpeedOfLight, Occupancy, LaunchStats, "
      "ComputeWorkloadAnalysis, MemoryWorkloadAnalysis, SchedulerStats, WarpStateStats or "
      "InstructionStats; for source lines, use --pc-sampling";
  if (split(text, ',').empty()) return std::string(kWanted);
  MetricSet set = MetricSet::kNone;
  for (const std::string& name : names_in(lower(text))) {
    if (name.find("roofline") != std::string::npos) {
      set = std::max(set, MetricSet::kRoofline);
    } else if (index_in(kInBasic, name)) {
      set = std::max(set, MetricSet::kBasic);
    } else if (index_in(kInFull, name)) {
      set = MetricSet::kFull;
    } else {
      return std::string(kWanted);
    }
  }
  options.section_set = set;
  return {};
}

// CUPTI's names are in lower case, but for a prefix such as PCI.TriageCompute.
std::string apply_metrics(std::string_view text, Options& options) {
  if (split(text, ',').empty()) return "a list of GPU metrics, such as dram__bytes.sum";
  std::string list;
  for (const std::string_view name : split(text, ',')) {
    const size_t unit = name.rfind('.', name.find("__")) + 1;
    list.append(name.substr(0, unit)).append(lower(name.substr(unit))) += ',';
  }
  list.pop_back();
  options.metrics = names_in(list);
  return {};
}

std::string store_pattern(std::string_view text, std::string& field) {
  constexpr std::string_view kPrefix = "regex:";
  const std::string pattern(text.substr(text.starts_with(kPrefix) ? kPrefix.size() : 0));
  if (pattern.find("\\d") != std::string::npos) {  // It would match the letter.
    return "a POSIX extended regular expression, which has [0-9] for \\d";
  }
  if (pattern.empty() || pattern == ".*") {
    field.clear();
    return {};
  }
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    return "a POSIX extended regular expression, such as gemm|^flux; write \\( for a bracket";
  }
  regfree(&compiled);
  field = pattern;
  return {};
}

std::string apply_kernel_name(std::string_view text, Options& options) {
  return store_pattern(text, options.kernel_name);
}

std::string apply_launch_skip(std::string_view text, Options& options) {
  return store(parse_count(text), options.launch_skip, "a whole number");
}

std::string apply_launch_count(std::string_view text, Options& options) {
  const auto count = parse_count(text);
  if (count.value_or(0) == 0 && lower(text) != "auto") return "a whole number from 1, or auto";
  options.launch_count = count;
  return {};
}

// The name is between the second colon and the last, since it may have colons of its own.
std::string apply_kernel_id(std::string_view text, Options& options) {
  constexpr std::string_view kWanted = "::NAME:N, for the Nth launch of NAME, counted from 1";
  if (lower(text) == "none") {
    options.kernel_id.reset();
    return {};
  }
  const size_t last = text.rfind(':');
  if (!text.starts_with("::") || last < 2) return std::string(kWanted);
  const std::string_view number = trim(text.substr(last + 1));
  KernelId id{"", parse_count(number).value_or(0)};
  if (id.launch == 0 && !number.empty()) return std::string(kWanted);
  std::string wanted = store_pattern(trim(text.substr(2, last - 2)), id.name);
  if (wanted.empty()) options.kernel_id = id;
  return wanted;
}

// Other profilers mark a pushed range with a last slash.
std::string apply_nvtx_include(std::string_view text, Options& options) {
  if (text.ends_with('/')) text.remove_suffix(1);
  if (text.empty()) return "the name of an NVTX range";
  options.nvtx_include = text == "*" ? "" : text;
  return {};
}

std::string apply_gpu_metrics_device(std::string_view text, Options& options) {
  const auto devices = RankSet::parse(lower(text) == "cuda-visible" ? "all" : text);
  if (!devices && lower(text) != "none") return "device numbers, such as 0,2-3, or all or none";
  options.gpu_metrics_devices = devices;
  return {};
}

std::string ignore_switch(std::string_view text, Options& /*options*/) {
  bool unused = false;
  return store_switch(text, unused);
}

std::string ignore_value(std::string_view /*text*/, Options& /*options*/) { return {}; }

constexpr OptionSpec kOptions[] = {
    {"output", 'o', "DIR", "hpcprof-out",
     "Where runs are kept. Nothing in it is ever overwritten. %h is the host, %p the process id "
     "of the command, %q{VAR} a variable (its name if it is not set), %% a percent sign.",
     apply_output},
    {"trace", 't', "LIST", kDefaultSources,
     "What to record, of cpu, mpi, cuda, nccl, nvtx, openmp, openacc, osrt and heap, or none. A "
     "list that begins with + adds to the default: +heap,+osrt. CPU stacks are sampled whatever "
     "the list, until -F 0.",
     apply_trace},
    {"frequency", 'F', "HZ", "199",
     "Samples a second of each thread's CPU time; 0 for none. With --roofline the default is 250.",
     apply_frequency<&Options::frequency, 0>},
    {"sampler", 0, "WHICH", "auto",
     "The source of ticks: perf, timer, or auto, which takes the cheaper one that can do the job.",
     apply_sampler},
    {"threshold", 0, "TIME", "auto",
     "Calls and ranges shorter than this, such as 10us, are counted but not listed on the "
     "timeline. auto is 10us for osrt, and 0 for the rest.",
     apply_threshold},
    {"max-size", 0, "SIZE", "1G",
     "The most that a process's file may take. From three quarters of it on, only stretches of the "
     "run are listed, and totals stay exact.",
     apply_max_size},
    {"delay", 0, "TIME", "0",
     "Record nothing for this long after a process starts. A bare number is seconds.",
     apply_seconds<&Options::delay_ns>},
    {"duration", 0, "TIME", "0",
     "Stop recording this long after it first starts; 0 for never. The program runs on.",
     apply_seconds<&Options::duration_ns>},
    {"capture-range", 0, "WHAT", "none",
     "Record only from MPI_Pcontrol(1) to MPI_Pcontrol(0) (pcontrol), from cudaProfilerStart to "
     "cudaProfilerStop (cudaProfilerApi), or inside the NVTX ranges of a name (nvtx:NAME).",
     apply_capture_range},
    {"ranks", 0, "LIST", "all", "Record only these ranks, such as 0,4-7.", apply_ranks},
    {"stats", 0, "", "false", "Print the overview on standard error when the program ends.",
     apply_switch<&Options::stats>},
    {"call-stack", 0, "", "false", "Record the CPU stack of each kernel launch.",
     apply_switch<&Options::call_stack>},
    {"cuda-memory-usage", 0, "", "false", "Record device allocations, for memory in use over time.",
     apply_switch<&Options::cuda_memory_usage>},
    {"cupti", 0, "FILE", "auto",
     "The libcupti to trace CUDA with; auto searches for one that suits the driver.", apply_cupti},
    {"open-in-ui", 0, "", "false", "Write the HTML page when the program ends, and print its path.",
     apply_switch<&Options::open_in_ui>},
    {"roofline", 0, "", "false",
     "Measure FLOP and bytes for CPU functions and GPU kernels. With --gpu-metrics-device or "
     "--pc-sampling, for CPU functions only.",
     apply_switch<&Options::roofline>},
    {"measure-ceilings", 0, "", "true",
     "With --roofline, first measure the node's ceilings, unless they are known.",
     apply_switch<&Options::measures_ceilings>},
    {"cache-sizes", 0, "LIST", "auto",
     "With --roofline, simulate these sizes of L1, L2 and L3 for each thread, such as 32K,1M,4M. "
     "auto is the thread's share of the node's caches.",
     apply_cache_sizes},
    {"events", 'e', "LIST", "none", "CPU counters to read, by name; see --list-events.",
     apply_events},
    {"set", 0, "NAME", "none",
     "GPU counters for each chosen kernel: basic, roofline or full. Choosing kernels with no set "
     "and no metrics means basic.",
     apply_set},
    {"metrics", 0, "LIST", "none",
     "GPU counters by name, such as dram__bytes.sum, besides the set's; see --list-metrics.",
     apply_metrics},
    {"section", 0, "LIST", "none",
     "Another profiler's name for a group of GPU counters; it selects the set that has them.",
     apply_section},
    {"kernel-name", 'k', "REGEX", ".*",
     "Counters only for kernels whose names contain a match of this POSIX extended expression.",
     apply_kernel_name},
    {"launch-skip", 's', "N", "0",
     "Pass over this many matching launches before any gets counters.", apply_launch_skip},
    {"launch-count", 'c', "N", "auto",
     "Stop after this many whole measurements of counters; auto is 3 of each kernel.",
     apply_launch_count},
    {"kernel-id", 0, "::NAME:N", "none",
     "One measurement of counters, from the Nth launch of the kernel NAME.", apply_kernel_id},
    {"nvtx-include", 0, "NAME", "*", "Counters only for launches inside NVTX ranges of this name.",
     apply_nvtx_include},
    {"replay-mode", 0, "MODE", "none",
     "For counters that need several passes: none gives successive launches one pass each; kernel "
     "repeats one launch, and restores device memory in between.",
     apply_replay_mode},
    {"replay-watchdog", 0, "TIME", "60s",
     "Name a kernel whose replay has taken this long; 0 for never. Without replay, wait at most "
     "this long, or 10 s, for a measured kernel. A bare number is seconds.",
     apply_seconds<&Options::replay_watchdog_ns>},
    {"gpu-metrics-device", 0, "LIST", "none",
     "Sample SM and memory activity over time on these of the GPUs that a process uses: 0,2-3, or "
     "all.",
     apply_gpu_metrics_device},
    {"gpu-metrics-frequency", 0, "HZ", "1000", "Samples a second for --gpu-metrics-device.",
     apply_frequency<&Options::gpu_metrics_frequency, kLowestGpuFrequency>},
    {"pc-sampling", 0, "", "false",
     "Sample GPU time and stall reasons by source line. Lines need nvcc -lineinfo.",
     apply_switch<&Options::pc_sampling>},
    {"nvtx", 0, "", "false", "Accepted and not needed: NVTX is in the default --trace.",
     ignore_switch},
    {"force-overwrite", 'f', "", "false", "Accepted and not needed: every run gets new files.",
     ignore_switch},
    {"mpi-impl", 0, "NAME", "auto", "Accepted and not needed: the MPI library is detected.",
     ignore_value},
};

// Keeps the first of the rivals.
void settle_rivalry(Options& options, std::vector<std::string>& complaints) {
  const std::vector<std::string_view> rivals = rival_gpu_options(options);
  if (rivals.empty()) return;
  std::string losers;
  for (const std::string_view name : std::span(rivals).subspan(1)) {
    const OptionSpec& option = *std::ranges::find(kOptions, name, &OptionSpec::name);
    option.apply(option.default_value, options);
    unset_variable(option.variable());
    losers.append(losers.empty() ? "" : " and ") += option.variable();
  }
  const std::string winner = variable_of_option(rivals.front());
  complaints.push_back(losers + " cannot be used with " + winner + ": " + std::string(kWhyRivals) +
                       "; using " + winner);
}

}  // namespace

std::string OptionSpec::variable() const { return variable_of_option(name); }

std::string variable_of_option(std::string_view name) {
  std::string result = "HPCPROF_";
  for (const char c : name) result += c == '-' ? '_' : static_cast<char>(c - 'a' + 'A');
  return result;
}

std::span<const OptionSpec> option_table() { return kOptions; }

Options default_options() {
  Options options;
  for (const OptionSpec& option : kOptions) option.apply(option.default_value, options);
  return options;
}

Options options_from_environment(std::vector<std::string>& complaints) {
  Options options = default_options();
  for (const OptionSpec& option : kOptions) {
    const std::string variable = option.variable();
    const char* value = get_variable(variable);
    if (value == nullptr || trim(value).empty()) continue;
    const std::string wanted = option.apply(trim(value), options);
    if (wanted.empty()) continue;
    std::string& line = complaints.emplace_back(variable);
    line.append(" cannot be '").append(value).append("': give ").append(wanted);
    line.append("; using ").append(option.default_value);
    unset_variable(variable);
  }
  const char* frequency = get_variable("HPCPROF_FREQUENCY");
  if (options.roofline && (frequency == nullptr || trim(frequency).empty())) {
    options.frequency = kRooflineFrequency;
  }
  settle_rivalry(options, complaints);
  apply_implications(options);
  if (!is_in_run()) {  // Those may be the user's own, so they stay; only the outermost speaks.
    for (std::string& line : misspelt_variables()) complaints.push_back(std::move(line));
  }
  return options;
}

std::string untraced_notice(const Options& options) {
  std::string names;
  for (const std::string& name : options.untraced) names.append(names.empty() ? "" : ", ") += name;
  return names.empty() ? "" : "not traced by this version: " + names + "; the rest is recorded";
}

}  // namespace hpcprof
