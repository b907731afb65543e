// Functions that only jump through a slot, and so need not know their arguments' types.
//
// HPCPROF_JUMP_STUB(symbol, slot) exports `symbol`. The first word of `slot` is its target.
//
// HPCPROF_JUMP_TABLE(symbol, slots, count) defines `count` stubs of kJumpStubBytes each, for as
// many slots of one word. They are not exported.
//
// HPCPROF_BINDING_STUB(symbol, bind) defines a slot's first target. It calls `void* bind(Slot*,
// void* return_address, void* first_argument, void* second_argument)` and jumps to the result with
// the integer and floating arguments intact. HPCPROF_INTEGER_BINDING_STUB keeps only the integers.
#pragma once

#include <elf.h>

#include <cstddef>

#define HPCPROF_AS_TEXT(number) #number
#define HPCPROF_BINDING_STUB(symbol, bind) HPCPROF_SAVING_STUB(symbol, bind, 1)
#define HPCPROF_INTEGER_BINDING_STUB(symbol, bind) HPCPROF_SAVING_STUB(symbol, bind, 0)

namespace hpcprof::arch {
constexpr size_t kJumpStubBytes = 16;
}

#if defined(__x86_64__)
#include "common/base/arch/x86_64/jump_stubs.h"
#else
#include "common/base/arch/aarch64/jump_stubs.h"
#endif
