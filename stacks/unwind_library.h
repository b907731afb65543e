// libunwind, made safe for a signal handler.
//
// Its local interface takes the loader's lock, which the interrupted code may hold. So we use the
// remote interface, aimed at our own process, with accessors that take no lock and cannot fault.
#pragma once

#include <string>

#include "base/arch/cpu.h"
#include "stacks/memory.h"

namespace hpcprof::stacks {

// Loads it into a link-map namespace of its own, where its _Unwind_* functions cannot displace the
// program's. Call it once, before the program has threads. Returns the reason if it fails.
std::string load_unwind_library();

enum class Step {
  kStepped,
  kOutermost,  // The unwind table says that there is no caller.
  kNoTable,
  kFailed,
  kRefused,  // A fork is under way.
};

// A load from an address with this top byte gives the address with kProbeLoaded set, and touches
// no memory. No real address looks like that. See learn_rule.
constexpr uint64_t kProbeTag = uint64_t{0x5a} << 56;
constexpr uint64_t kProbeLoaded = uint64_t{1} << 56;
constexpr bool is_probe(uint64_t address) { return address >> 56 == kProbeTag >> 56; }

// Replaces `registers`, whose program counter lies in `mapping`, by the caller's.
// The calling thread must have its signals blocked.
Step step_with_library(const Mapping& mapping, Memory& memory, arch::Registers& registers);

}  // namespace hpcprof::stacks
