// See common/base/arch/jump_stubs.h. R11 is free at a call boundary, and carries the slot's address
// to the binding stub.
#pragma once

namespace hpcprof::arch {
// The relocations that give a word a function's address: for a call, in the GOT, and in data.
constexpr Elf64_Word kCallRelocation = R_X86_64_JUMP_SLOT;
constexpr Elf64_Word kGotRelocation = R_X86_64_GLOB_DAT;
constexpr Elf64_Word kDataRelocation = R_X86_64_64;
}  // namespace hpcprof::arch

#define HPCPROF_JUMP_STUB(symbol, slot)        \
  asm(".pushsection .text\n"                   \
      ".p2align 4\n"                           \
      ".globl " #symbol                        \
      "\n"                                     \
      ".type " #symbol ", @function\n" #symbol \
      ":\n"                                    \
      ".cfi_startproc\n"                       \
      "  lea " #slot                           \
      "(%rip), %r11\n"                         \
      "  jmp *(%r11)\n"                        \
      ".cfi_endproc\n"                         \
      ".size " #symbol ", . - " #symbol        \
      "\n"                                     \
      ".popsection");

// clang-format off
#define HPCPROF_JUMP_TABLE(symbol, slots, count)                \
  asm(".pushsection .text\n"                                    \
      ".p2align 4\n"                                            \
      ".type " #symbol ", @function\n"                          \
      #symbol ":\n"                                             \
      ".cfi_startproc\n"                                        \
      ".set .L" #symbol "_offset, 0\n"                          \
      ".rept " HPCPROF_AS_TEXT(count) "\n"                      \
      "  lea " #slots " + .L" #symbol "_offset(%rip), %r11\n"   \
      "  jmp *(%r11)\n"                                         \
      "  .p2align 4\n"                                          \
      "  .set .L" #symbol "_offset, .L" #symbol "_offset + 8\n" \
      ".endr\n"                                                 \
      ".cfi_endproc\n"                                          \
      ".size " #symbol ", . - " #symbol "\n"                    \
      ".popsection");

#define HPCPROF_SAVING_STUB(symbol, bind, floats)     \
  asm(".pushsection .text\n"                          \
      ".type " #symbol ", @function\n" #symbol        \
      ":\n"                                           \
      ".cfi_startproc\n"                              \
      ".irp saved, rax, rdi, rsi, rdx, rcx, r8, r9\n" \
      "  push %\\saved\n"                             \
      "  .cfi_adjust_cfa_offset 8\n"                  \
      ".endr\n"                                       \
      "  mov %rsi, %rcx\n"                            \
      "  mov %rdi, %rdx\n"                            \
      "  mov %r11, %rdi\n"                            \
      "  mov 56(%rsp), %rsi\n"                        \
      ".if " #floats "\n"                             \
      "  sub $128, %rsp\n"                            \
      "  .cfi_adjust_cfa_offset 128\n"                \
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"              \
      "  movups %xmm\\n, 16 * \\n(%rsp)\n"            \
      ".endr\n"                                       \
      ".endif\n"                                      \
      "  call " #bind "\n"                            \
      ".if " #floats "\n"                             \
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"              \
      "  movups 16 * \\n(%rsp), %xmm\\n\n"            \
      ".endr\n"                                       \
      "  add $128, %rsp\n"                            \
      "  .cfi_adjust_cfa_offset -128\n"               \
      ".endif\n"                                      \
      "  mov %rax, %r11\n"                            \
      ".irp saved, r9, r8, rcx, rdx, rsi, rdi, rax\n" \
      "  pop %\\saved\n"                              \
      "  .cfi_adjust_cfa_offset -8\n"                 \
      ".endr\n"                                       \
      "  jmp *%r11\n"                                 \
      ".cfi_endproc\n"                                \
      ".size " #symbol ", . - " #symbol               \
      "\n"                                            \
      ".popsection");
// clang-format on
