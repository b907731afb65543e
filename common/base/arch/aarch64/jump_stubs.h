// See common/base/arch/jump_stubs.h. X16 and X17 are free at a call boundary, and X16 carries the
// slot's address to the binding stub.
#pragma once

namespace hpcprof::arch {
// The relocations that give a word a function's address: for a call, in the GOT, and in data.
constexpr Elf64_Word kCallRelocation = R_AARCH64_JUMP_SLOT;
constexpr Elf64_Word kGotRelocation = R_AARCH64_GLOB_DAT;
constexpr Elf64_Word kDataRelocation = R_AARCH64_ABS64;
}  // namespace hpcprof::arch

// clang-format off
#define HPCPROF_JUMP_STUB(symbol, slot)         \
  asm(".pushsection .text\n"                    \
      ".p2align 4\n"                            \
      ".globl " #symbol "\n"                    \
      ".type " #symbol ", %function\n"          \
      #symbol ":\n"                             \
      ".cfi_startproc\n"                        \
      "  adrp x16, " #slot "\n"                 \
      "  add x16, x16, :lo12:" #slot "\n"       \
      "  ldar x17, [x16]\n"                     \
      "  br x17\n"                              \
      ".cfi_endproc\n"                          \
      ".size " #symbol ", . - " #symbol "\n"    \
      ".popsection");

#define HPCPROF_JUMP_TABLE(symbol, slots, count)                  \
  asm(".pushsection .text\n"                                      \
      ".p2align 4\n"                                              \
      ".type " #symbol ", %function\n"                            \
      #symbol ":\n"                                               \
      ".cfi_startproc\n"                                          \
      ".set .L" #symbol "_offset, 0\n"                            \
      ".rept " HPCPROF_AS_TEXT(count) "\n"                        \
      "  adrp x16, " #slots " + .L" #symbol "_offset\n"           \
      "  add x16, x16, :lo12:" #slots " + .L" #symbol "_offset\n" \
      "  ldar x17, [x16]\n"                                       \
      "  br x17\n"                                                \
      "  .set .L" #symbol "_offset, .L" #symbol "_offset + 8\n"   \
      ".endr\n"                                                   \
      ".cfi_endproc\n"                                            \
      ".size " #symbol ", . - " #symbol "\n"                      \
      ".popsection");

#define HPCPROF_SAVING_STUB(symbol, bind, floats) \
  asm(".pushsection .text\n"                    \
      ".p2align 2\n"                            \
      ".type " #symbol ", %function\n"          \
      #symbol ":\n"                             \
      ".cfi_startproc\n"                        \
      "  stp x29, x30, [sp, -224]!\n"           \
      "  .cfi_def_cfa_offset 224\n"             \
      "  .cfi_offset x29, -224\n"               \
      "  .cfi_offset x30, -216\n"               \
      "  mov x29, sp\n"                         \
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"        \
      "  str x\\n, [sp, 16 + 8 * \\n]\n"        \
      "  .if " #floats "\n"                     \
      "  str q\\n, [sp, 96 + 16 * \\n]\n"       \
      "  .endif\n"                              \
      ".endr\n"                                 \
      "  str x8, [sp, 80]\n"                    \
      "  mov x3, x1\n"                          \
      "  mov x2, x0\n"                          \
      "  mov x1, x30\n"                         \
      "  mov x0, x16\n"                         \
      "  bl " #bind "\n"                        \
      "  mov x17, x0\n"                         \
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"        \
      "  ldr x\\n, [sp, 16 + 8 * \\n]\n"        \
      "  .if " #floats "\n"                     \
      "  ldr q\\n, [sp, 96 + 16 * \\n]\n"       \
      "  .endif\n"                              \
      ".endr\n"                                 \
      "  ldr x8, [sp, 80]\n"                    \
      "  ldp x29, x30, [sp], 224\n"             \
      "  .cfi_def_cfa_offset 0\n"               \
      "  .cfi_restore x29, x30\n"               \
      "  br x17\n"                              \
      ".cfi_endproc\n"                          \
      ".size " #symbol ", . - " #symbol "\n"    \
      ".popsection");
// clang-format on
