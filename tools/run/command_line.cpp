#include "tools/run/command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "base/log.h"
#include "base/options.h"
#include "base/system.h"
#include "base/text.h"
#include "tools/run/reference.h"

namespace hpcprof::run {
namespace {

struct Parsed {
  std::vector<std::optional<std::string>> values;  // By row of the option table.
  std::vector<std::string> rest;                   // From the first word that is not an option.
  std::string word_before_rest;
  bool help = false, version = false, reference = false;
};

Parsed parse(const std::vector<std::string>& words) {
  Parsed parsed;
  CLI::App app;
  app.set_help_flag();
  app.prefix_command();
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  std::vector<const CLI::Option*> flags;
  for (const OptionSpec& option : option_table()) {
    std::string names = "--" + std::string(option.name);
    if (option.letter != 0) names += {',', '-', option.letter};
    flags.push_back(option.value_name.empty() ? app.add_flag(names)
                                              : app.add_option(names)->type_name("value"));
  }
  app.add_flag("-h,--help", parsed.help);
  app.add_flag("--version", parsed.version);
  app.add_flag("--reference", parsed.reference);
  app.parse(std::vector(words.rbegin(), words.rend()));
  for (const CLI::Option* flag : flags) {
    parsed.values.push_back(flag->empty() ? std::nullopt : std::optional(flag->results().back()));
  }
  parsed.rest = app.remaining();
  if (!parsed.rest.empty() && parsed.rest.front() == "--") parsed.rest.erase(parsed.rest.begin());
  if (parsed.rest.size() < words.size()) {
    parsed.word_before_rest = words[words.size() - parsed.rest.size() - 1];
  }
  return parsed;
}

bool is_switch(std::string_view word) {
  return std::ranges::any_of(option_table(), [word](const OptionSpec& option) {
    return option.value_name.empty() &&
           (word == "--" + std::string(option.name) || word == std::string{'-', option.letter});
  });
}

// Other profilers' users write "--stats true ./app". A last word `true` is the program.
Parsed parse_with_loose_switches(std::vector<std::string> words) {
  Parsed parsed = parse(words);
  const std::string value = parsed.rest.size() < 2 ? "" : lower(parsed.rest.front());
  if (!is_switch(parsed.word_before_rest) || (value != "true" && value != "false")) return parsed;
  const auto loose = words.end() - static_cast<ptrdiff_t>(parsed.rest.size());
  loose[-1] = (parsed.word_before_rest == "-f" ? "--force-overwrite" : loose[-1]) + "=" + value;
  words.erase(loose);
  return parse_with_loose_switches(std::move(words));
}

std::string unknown_option(const std::string& word) {
  std::vector<std::string_view> names = {"help", "version"};
  for (const OptionSpec& option : option_table()) names.push_back(option.name);
  const std::string flag = word.substr(0, word.find('='));
  const std::string bare = lower(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())));
  constexpr std::string_view kCounterOptions[] = {
      "roofline",           "events",       "metrics",     "kernel-name",
      "launch-skip",        "launch-count", "section",     "pc-sampling",
      "gpu-metrics-device", "list-events",  "list-metrics"};
  if (std::ranges::count(kCounterOptions, bare) != 0)
    return flag + " is not in this version, which collects no hardware counters; leave it out";
  const std::string guess =
      bare.size() < 2 ? "" : "did you mean --" + std::string(nearest(bare, names)) + "? ";
  return "there is no option " + flag + "; " + guess + "hpcprof-run --help lists them";
}

// Returns what is wrong with the first bad value, whether it came by flag or by variable.
std::string export_options(const Parsed& parsed) {
  Options scratch;
  for (size_t row = 0; row < option_table().size(); ++row) {
    const OptionSpec& option = option_table()[row];
    const std::optional<std::string>& given = parsed.values[row];
    const char* inherited = get_variable(option.variable());
    if (!given && (inherited == nullptr || trim(inherited).empty())) continue;
    const std::string value(trim(given ? *given : inherited));
    if (const std::string wanted = option.apply(value, scratch); !wanted.empty()) {
      std::string line = given ? "--" + std::string(option.name) : option.variable();
      return line.append(" cannot be '").append(value).append("': give ").append(wanted);
    }
    set_variable(option.variable(), value);
  }
  return {};
}

CommandLine refuse(const std::string& why) {
  log_line(why);
  return {{}, kBadUsage};
}

CommandLine print(const std::string& text) {
  std::cout << text;
  return {{}, 0};
}

}  // namespace

CommandLine parse_command_line(std::vector<std::string> words) {
  Parsed parsed;
  try {
    parsed = parse_with_loose_switches(std::move(words));
  } catch (const CLI::ParseError& error) {
    return refuse(std::string(error.what()) + "; see hpcprof-run --help");
  }
  if (parsed.help) return print(help_text());
  if (parsed.reference) return print(reference_page());
  if (parsed.version) return print("hpcprof " HPCPROF_VERSION "\n");
  if (parsed.rest.empty()) return refuse("name a program: hpcprof-run [options] mpirun -n 4 ./app");
  if (parsed.rest.front().starts_with('-') && parsed.word_before_rest != "--") {
    return refuse(unknown_option(parsed.rest.front()));
  }
  if (const std::string fault = export_options(parsed); !fault.empty()) return refuse(fault);
  return {parsed.rest, std::nullopt};
}

}  // namespace hpcprof::run
