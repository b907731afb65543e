// Walks through code that has no unwind table, or without the frame pointer as for a blocked
// thread, from every instruction that the code runs. The processor traps after each one, and the
// calls that it is seen to make are what the walk must find.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <csignal>
#include <functional>
#include <numeric>

#include "common/stacks/blocked_walk.h"
#include "common/stacks/memory.h"
#include "common/stacks/rules.h"
#include "common/stacks/walk.h"

// All of them call their argument, or run a short loop. Their frames cover old return addresses.
asm(R"(
  .pushsection .text
  realigns:  # As OpenBLAS's kernels do.
    sub $96, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); mov %r12, 16(%rsp)
    mov %rsp, %rbx; sub $28800, %rsp; and $-4096, %rsp
    mov $3, %ebp
  1: mov %rbp, 40(%rsp); xor %r12, %r12; dec %rbp; jnz 1b
    call *%rdi
    mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; mov 16(%rsp), %r12; add $96, %rsp
    ret
  keeps_its_stack_pointer_in_memory:  # As OpenSSL's do.
    mov %rsp, %rax; push %rbx; push %rbp; sub $200, %rsp; and $-64, %rsp; mov %rax, 24(%rsp)
    xor %ebp, %ebp
    call *%rdi
    mov 24(%rsp), %rsi; mov -16(%rsi), %rbp; mov -8(%rsi), %rbx; lea (%rsi), %rsp
    ret
  ends_in_a_jump:
    push %rbx; xor %ebx, %ebx; test %rbx, %rbx; jnz 1f; pop %rbx; jmp realigns
  1: ud2
  has_no_frame:
    call *%rdi
    ret
  may_abort:  # Only the stack tells that the second call does not return.
    sub $40, %rsp; lea 2f(%rip), %rax; mov %rax, (%rsp); xor %eax, %eax; jnz 1f
    call *%rdi
  2: add $40, %rsp; ret
  1: call *%rax
  follows_the_abort:
    ret
  probes:  # Its loop moves the stack pointer.
    lea -64(%rsp), %rax; lea 2f(%rip), %rcx
  1: push %rcx; cmp %rax, %rsp; jne 1b
    push %rcx; call *%rdi
  2: add $72, %rsp; ret
  hides_its_return:  # It leaves its caller's frame pointer in the register.
    sub $56, %rsp; call *%rdi
    lea 1f(%rip), %rax; jmp *%rax
  1: add $56, %rsp; ret
  has_an_empty_entry:
    .cfi_startproc; push $1; push $2; pop %rax; pop %rax; ret; .cfi_endproc
  generated_begin:
    push %rbp; mov %rsp, %rbp; push $0; push $0; call 2f
    lea 1f(%rip), %rax; jmp *%rax
  1: leave; ret
  2: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
  generated_end:
  .popsection)");

// Functions whose unwind entries need the frame pointer, and those that they call or are called by.
asm(R"(
  .pushsection .text
  .macro begin name; \name: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset 6, -16
  .endm
  .macro record name; begin \name; mov %rsp, %rbp; .cfi_def_cfa_register 6; .endm
  .macro finish way; \way; .cfi_def_cfa 7, 8; .cfi_restore 6; ret; .cfi_endproc; .endm
  .macro grow; mov $32, %eax; sub %rax, %rsp; nop; .endm

  only_returns: .cfi_startproc; ret; .cfi_endproc
  begin calls_a_short_one; call only_returns; finish "pop %rbp"
  begin calls_a_pointer; lea only_returns(%rip), %rax; call *%rax; finish "pop %rbp"

  record fixed_frame
    push %rbx; sub $8, %rsp; nop; add $8, %rsp; pop %rbx; finish "pop %rbp"
  begin points_to_fixed_frame; lea fixed_frame(%rip), %rax; call *%rax; finish "pop %rbp"
  begin reaches_fixed_frame; lea points_to_fixed_frame(%rip), %rax; call *%rax; finish "pop %rbp"

  jumps_to_fixed_frame:
    .cfi_startproc; .fill 16, 1, 0x90; lea fixed_frame(%rip), %rax; jmp *%rax; .cfi_endproc
  begin calls_the_jump; call jumps_to_fixed_frame; finish "pop %rbp"
  begin reaches_it_by_a_jump; lea calls_the_jump(%rip), %rax; call *%rax; finish "pop %rbp"

  record grows_over_a_short_call; call calls_a_short_one; grow; finish leave
  begin covers_a_short_call; call grows_over_a_short_call; finish "pop %rbp"

  record grows_over_a_computed_call; call calls_a_pointer; grow; finish leave
  begin covers_a_computed_call; call grows_over_a_computed_call; finish "pop %rbp"

  record grows_over_itself
    test %eax, %eax; jz 1f; xor %eax, %eax; call grows_over_itself; grow
  1: finish leave
  begin covers_its_own_call; mov $1, %eax; call grows_over_itself; finish "pop %rbp"

  record only_grows; grow; finish leave
  record covers_its_callers_call
    sub $16, %rsp; lea calls_a_pointer(%rip), %rax; call *%rax; add $16, %rsp
    call only_grows; finish "pop %rbp"
  .purgem begin; .purgem record; .purgem finish; .purgem grow
  .popsection)");

using Routine = void(void (*)());
extern "C" [[gnu::visibility("hidden")]] Routine realigns, keeps_its_stack_pointer_in_memory,
    ends_in_a_jump, has_no_frame, may_abort, probes, hides_its_return, has_an_empty_entry,
    generated_begin, generated_end, reaches_fixed_frame, reaches_it_by_a_jump, covers_a_short_call,
    covers_a_computed_call, covers_its_own_call, covers_its_callers_call;

namespace hpcprof::stacks {
namespace {

constexpr greg_t kTrapFlag = 0x100;

struct Steps {
  size_t without_table = 0, cut = 0, wrong = 0;
};

struct Stepper {
  struct Call {
    uint64_t slot, return_address;
  };

  AddressRange stack;
  bool is_blocked = false;
  std::array<Call, 64> calls{};
  size_t depth = 0;
  uint64_t last_pc = 0, last_stack_pointer = 0;
  bool is_done = false;
  Steps steps;

  void follow(uint64_t pc, uint64_t stack_pointer) {
    while (depth > 0 && calls[depth - 1].slot < stack_pointer) --depth;
    const uint64_t top = *reinterpret_cast<const uint64_t*>(stack_pointer);
    if (stack_pointer == last_stack_pointer - 8 && top - last_pc - 2 < 7 &&
        (pc > top || pc <= last_pc)) {
      calls.at(depth++) = {stack_pointer, top};
    }
    last_pc = pc;
    last_stack_pointer = stack_pointer;
  }

  void check(const arch::Registers& registers) {
    const auto here = find_mapping(last_pc);
    if (!here || rule_at(*here, last_pc).kind == Rule::Kind::kNoTable) ++steps.without_table;
    std::array<CodeAddress, 128> frames;
    std::array<uint64_t, 128> stack_pointers;
    const Walk walk =
        is_blocked ? walk_blocked_stack(last_stack_pointer, last_pc, 0, frames, stack_pointers)
                   : walk_stack(registers, stack, 0, frames);
    if (walk.end != Walk::End::kComplete) ++steps.cut;
    for (size_t i = 1; i < walk.depth && i <= depth; ++i) {
      const uint64_t call = calls[depth - i].return_address - 1;
      const auto mapping = find_mapping(call);
      if (frames[i] != (mapping ? mapping->name(call) : code_address(0, call))) ++steps.wrong;
    }
  }
} stepper;

void on_trap(int signal, siginfo_t* /*info*/, void* argument) {
  auto& context = *static_cast<ucontext_t*>(argument);
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags = stepper.is_done ? flags & ~kTrapFlag : flags | kTrapFlag;
  const arch::Registers registers = arch::registers_of(context);
  stepper.follow(registers[arch::kProgramCounter], registers[arch::kStackPointer]);
  if (signal == SIGTRAP) stepper.check(registers);
}

// It runs `work` twice, since the second walk from an address uses what the first has learnt.
Steps step_through(const std::function<void()>& work, bool is_blocked = false) {
  static std::array<char, 256 << 10> handlers_stack;  // The old words below the stack must stay.
  const stack_t alternate{handlers_stack.data(), 0, handlers_stack.size()};
  stack_t previous{};
  sigaltstack(&alternate, &previous);
  struct sigaction action {};
  action.sa_sigaction = on_trap;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGTRAP, &action, nullptr);
  work();  // Binds its symbols.
  stepper = {current_stack(), is_blocked};
  std::raise(SIGTRAP);
  work();
  work();
  *static_cast<volatile bool*>(&stepper.is_done) = true;
  std::signal(SIGTRAP, SIG_DFL);
  sigaltstack(&previous, nullptr);
  return stepper.steps;
}

[[gnu::noinline]] void leave_return_addresses(int levels) {
  if (levels > 0) leave_return_addresses(levels - 1);
  asm volatile("");
}

Steps step_through(Routine* routine) {
  return step_through([routine] {
    leave_return_addresses(12);
    routine([] {});
  });
}

TEST(Inference, FindsTheCallersOfAssembly) {
  for (Routine* routine :
       {realigns, keeps_its_stack_pointer_in_memory, ends_in_a_jump, has_no_frame, may_abort}) {
    const Steps steps = step_through(routine);
    EXPECT_GE(steps.without_table, 4);
    EXPECT_EQ(steps.cut, 0);
    EXPECT_EQ(steps.wrong, 0);
  }
}

TEST(Inference, MendsAnEntryThatLeavesOutThePushes) {
  const Steps steps = step_through(has_an_empty_entry);
  EXPECT_EQ(steps.cut, 0);
  EXPECT_EQ(steps.wrong, 0);
}

TEST(Inference, GivesUpWhereItCannotKnow) {
  for (Routine* routine : {probes, hides_its_return}) {
    const Steps steps = step_through(routine);
    EXPECT_GT(steps.cut, 0);
    EXPECT_EQ(steps.wrong, 0);
  }
}

Steps step_as_blocked(Routine* routine) {
  return step_through([routine] { routine(nullptr); }, true);
}

TEST(BlockedWalk, FindsTheRecordAtEveryInstruction) {
  for (Routine* routine : {reaches_fixed_frame, reaches_it_by_a_jump, covers_a_short_call}) {
    const Steps steps = step_as_blocked(routine);
    EXPECT_EQ(steps.cut, 0);
    EXPECT_EQ(steps.wrong, 0);
  }
}

TEST(BlockedWalk, PrefersTheCallThatNamesTheFunction) {
  EXPECT_EQ(step_as_blocked(covers_its_callers_call).wrong, 0);
}

TEST(BlockedWalk, GivesUpWhereAnOldCallLooksLikeRecursion) {
  for (Routine* routine : {covers_a_computed_call, covers_its_own_call}) {
    const Steps steps = step_as_blocked(routine);
    EXPECT_GT(steps.cut, 0);
    EXPECT_EQ(steps.wrong, 0);
  }
}

TEST(Inference, FindsTheCallersOfGeneratedCode) {
  constexpr size_t kPage = 4096;
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 3 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + kPage, kPage, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
  const std::span code(reinterpret_cast<char*>(generated_begin),
                       reinterpret_cast<char*>(generated_end));
  for (char* const start : {pages + kPage, pages + 2 * kPage - code.size()}) {
    std::ranges::copy(code, start);
    const Steps steps = step_through(reinterpret_cast<Routine*>(start));
    EXPECT_EQ(steps.without_table, 2 * 14);
    EXPECT_EQ(steps.cut, 2 * 2);  // Until the frame is made, nothing leads back.
    EXPECT_EQ(steps.wrong, 0);
  }
  munmap(pages, 3 * kPage);
}

// The compiler needs this library, so it is there.
TEST(Inference, FindsTheCallersOfGmpsKernels) {
  void* const gmp = dlopen("libgmp.so.10", RTLD_NOW);
  ASSERT_NE(gmp, nullptr);
  const auto multiply = reinterpret_cast<void (*)(uint64_t*, uint64_t*, long, uint64_t*, long)>(
      dlsym(gmp, "__gmpn_mul"));
  std::array<uint64_t, 100> product, factors;
  std::iota(factors.begin(), factors.end(), UINT64_MAX / 3);
  const Steps steps =
      step_through([&] { multiply(product.data(), factors.data(), 40, &factors[50], 35); });
  EXPECT_LT(steps.cut, steps.without_table / 20 + 1);  // A few jumps go through tables.
  EXPECT_EQ(steps.wrong, 0);
}

}  // namespace
}  // namespace hpcprof::stacks
