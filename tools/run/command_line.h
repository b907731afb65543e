// hpcprof-run's arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hpcprof::run {

constexpr int kBadUsage = 2;

struct CommandLine {
  std::vector<std::string> program;  // With its arguments.
  std::optional<int> exit_status;    // Set if there is nothing to run: help, or an error.
};

// Checks each option, and exports it as its variable.
CommandLine parse_command_line(std::vector<std::string> words);

}  // namespace hpcprof::run
