// Staying behind as the program's parent, which --stats needs in order to outlive a crash.
#pragma once

#include <string>
#include <vector>

namespace hpcprof::run {

// Runs the program, passes signals on to it, and returns its wait status.
int supervise(const std::vector<std::string>& words);

// Ends this process as the program ended.
[[noreturn]] void end_like(int wait_status);

}  // namespace hpcprof::run
