// Finds the line that made an MPI call: the first frame outside MPI and its language bindings.
// In C that is the return address. In Fortran it is a few cached unwinding steps further out.
// Through mpi4py it is the Python line that is running.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "collectors/mpi/path_sampler.h"
#include "common/base/arch/cpu.h"
#include "common/base/hash.h"
#include "common/stacks/modules.h"
#include "writer/recorder.h"

namespace hpcprof::mpi {

// A function of MPI, as it is called with buffers in one kind of memory. It is known by its
// address.
struct Function {
  const char* name = nullptr;  // A literal.
  format::BufferPlace buffers = format::BufferPlace::kUnseen;
};

// One for each thread.
class CallSites {
 public:
  CallSites(ThreadLog& log, PathSampler& paths) : log_(log), paths_(paths) {}

  // `frame` is the wrapper's.
  [[gnu::always_inline]] uint32_t find(const ThreadLog& log, const Function* function,
                                       arch::CallFrame frame) {
    const uint32_t generation = stacks::unload_generation.load(std::memory_order_relaxed);
    const uint64_t pc = frame.record()->return_address;
    const Entry* entry = &entry_for(pc, function);
    if (entry->is_for(pc, function, generation)) [[likely]] {
      if (entry->site != 0) [[likely]] {
        return entry->site;
      }
      for (Caller caller(frame); !entry->is_from_python;) {
        caller.leave(*entry);
        entry = &entry_for(caller.pc, function);
        if (!entry->is_for(caller.pc, function, generation)) break;
        if (entry->site != 0) return entry->site;
      }
    }
    return step_out(log.recorder, function, frame);
  }

  // After `find`: the word of the stack that holds the return address of the site. It is null for a
  // line of Python, which has none.
  const uint64_t* origin(const Function* function, arch::CallFrame frame);

 private:
  static constexpr int kSlotBits = 10;

  struct Entry {
    uint64_t pc = 0;
    const Function* function = nullptr;
    uint32_t generation = 0;
    uint32_t site = 0;  // 0 in a binding, where the rest says how to step out: see stacks::Rule.
    int32_t offset = 0;
    bool from_fp = false;
    arch::WordDistance pc_at = 0, fp_at = 0;
    bool is_from_python = false;

    bool is_for(uint64_t at, const Function* called, uint32_t now) const {
      return ((pc ^ at) |
              (reinterpret_cast<uint64_t>(function) ^ reinterpret_cast<uint64_t>(called)) |
              (generation ^ now)) == 0;
    }
  };

  struct Caller {
    explicit Caller(arch::CallFrame frame)
        : pc(frame.record()->return_address),
          sp(frame.caller_stack_pointer()),
          fp(frame.record()->caller_frame_pointer),
          pc_word(&frame.record()->return_address) {}

    void leave(const Entry& binding) {
      sp = (binding.from_fp ? fp : sp) + static_cast<uint64_t>(binding.offset);
      const auto* words = reinterpret_cast<const uint64_t*>(sp);
      pc_word = words + binding.pc_at;
      pc = arch::plain_address(*pc_word);
      if (binding.fp_at != 0) fp = words[binding.fp_at];
    }

    uint64_t pc, sp, fp;
    const uint64_t* pc_word;
  };

  struct PythonEntry {
    stacks::CodeAddress line = 0;
    const Function* function = nullptr;
    uint32_t site = 0;
  };

  Entry& entry_for(uint64_t pc, const Function* function) {
    return entries_[(pc ^ reinterpret_cast<uint64_t>(function) >> 4) % entries_.size()];
  }

  // Does what `find` does, and also examines new frames and looks into Python.
  [[gnu::noinline]] uint32_t step_out(Recorder& recorder, const Function* function,
                                      arch::CallFrame frame);
  uint32_t find_in_python(Recorder& recorder, const Function* function, uint64_t pc);

  static Entry examine(Recorder& recorder, const Function* function, uint64_t pc,
                       uint32_t generation);

  ThreadLog& log_;
  PathSampler& paths_;
  std::array<Entry, 1 << kSlotBits> entries_;
  std::vector<PythonEntry> python_entries_;  // Empty until Python makes a call.
};

}  // namespace hpcprof::mpi
