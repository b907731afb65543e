// Walks the stack of another thread, which is blocked in the kernel.
//
// The kernel tells only its stack pointer and program counter. Other registers come to light where
// a function has saved them. If a frame needs the frame pointer before that, as one with alloca,
// with aligned variables or without optimisation does, its frame record is searched for on the
// stack. Old records lie about there too, so each candidate is held against the code. Where
// that cannot decide, the stack is cut.
#pragma once

#include "common/stacks/walk.h"

namespace hpcprof::stacks {

// As walk_stack, but for one walking thread only. No read of the stack can fault. The caller holds
// an UnloadGuard, and believes the result only if the thread has not run meanwhile.
Walk walk_blocked_stack(uint64_t stack_pointer, uint64_t program_counter, uint64_t signal_return,
                        std::span<CodeAddress> frames, std::span<uint64_t> stack_pointers);

}  // namespace hpcprof::stacks
