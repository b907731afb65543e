#include "base/options.h"

#include <algorithm>
#include <optional>

#include "base/output_path.h"
#include "base/system.h"
#include "base/text.h"

namespace hpcprof {
namespace {

constexpr uint64_t kHighestFrequency = 10'000;
constexpr uint64_t kSmallestFile = 16 << 10;

// Names that people bring from other profilers' command lines.
constexpr std::string_view kUntracedSources[] = {
    "openmp", "openacc", "osrt", "syscall", "opengl", "cublas", "cudnn", "cusparse", "ucx"};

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
  constexpr std::string_view kWanted = "a list of cpu, mpi, cuda and nvtx, or none";
  std::bitset<kSourceCount> listed;
  std::vector<std::string> untraced;
  const auto names = split(text, ',');
  if (names.empty()) return std::string(kWanted);
  for (const std::string_view name : names) {
    if (const auto source = index_in(kSourceNames, name)) {
      listed[*source] = true;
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

std::string apply_frequency(std::string_view text, Options& options) {
  std::string digits = lower(trim(text));
  if (digits.ends_with("hz")) digits.resize(digits.size() - 2);
  auto frequency = parse_count(digits);
  if (frequency > kHighestFrequency) frequency.reset();
  return store(frequency, options.frequency,
               "a whole number from 0 to " + std::to_string(kHighestFrequency));
}

std::string apply_sampler(std::string_view text, Options& options) {
  constexpr std::string_view kChoices[] = {"auto", "perf", "timer"};
  const auto index = index_in(kChoices, text);
  if (!index) return "auto, perf or timer";
  options.sampler = static_cast<SamplerChoice>(*index);
  return {};
}

std::string apply_threshold(std::string_view text, Options& options) {
  return store(parse_time(text, BareNumber::kRefused), options.threshold_ns,
               "a time with its unit, such as 10us or 1ms");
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

std::string apply_set(std::string_view text, Options& options) {
  constexpr std::string_view kChoices[] = {"none", "basic", "roofline", "full"};
  const auto index = index_in(kChoices, text);
  if (!index) return "basic, roofline, full or none";
  options.wants_gpu_counters = *index != 0;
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
    {"trace", 't', "LIST", "cpu,mpi,cuda,nvtx",
     "What to record, of cpu, mpi, cuda and nvtx, or none. CPU stacks are sampled whatever the "
     "list, until "
     "-F 0.",
     apply_trace},
    {"frequency", 'F', "HZ", "199", "Samples a second of each thread's CPU time; 0 for none.",
     apply_frequency},
    {"sampler", 0, "WHICH", "auto",
     "The source of ticks: perf, timer, or auto, which is perf where the kernel allows it.",
     apply_sampler},
    {"threshold", 0, "TIME", "0",
     "Calls and ranges shorter than this, such as 10us, are counted but not listed on the "
     "timeline.",
     apply_threshold},
    {"max-size", 0, "SIZE", "1G", "The size of a process's file past which only totals are kept.",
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
    {"set", 0, "NAME", "none", "Accepted with a notice: this version collects no GPU counters.",
     apply_set},
    {"nvtx", 0, "", "false", "Accepted and not needed: NVTX is in the default --trace.",
     ignore_switch},
    {"force-overwrite", 'f', "", "false", "Accepted and not needed: every run gets new files.",
     ignore_switch},
    {"mpi-impl", 0, "NAME", "auto", "Accepted and not needed: the MPI library is detected.",
     ignore_value},
};

}  // namespace

std::string OptionSpec::variable() const {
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
  if (options.capture == CaptureRange::kCudaProfilerApi) {  // Only the tracer sees those calls.
    options.listed[static_cast<size_t>(Source::kCuda)] = true;
  }
  return options;
}

std::string untraced_notice(const Options& options) {
  std::string names = options.wants_gpu_counters ? "GPU counters" : "";
  for (const std::string& name : options.untraced) names.append(names.empty() ? "" : ", ") += name;
  return names.empty() ? "" : "not traced by this version: " + names + "; the rest is recorded";
}

}  // namespace hpcprof
