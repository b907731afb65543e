// Turns a code object and an instruction into a function and a line. Safe in a signal handler.
#pragma once

#include <optional>

#include "common/stacks/memory.h"
#include "common/stacks/python/interpreter.h"

namespace hpcprof::stacks::python {

// A Python line is a CodeAddress in this module. The record format says the same.
constexpr uint32_t kModule = 0xffff;
constexpr int kLineBits = 24;

constexpr uint32_t function_of(CodeAddress line) {
  return static_cast<uint32_t>(address_of(line) >> kLineBits);
}

// A field that does not cross a word's edge. 0 if it cannot be read.
template <class Field = uint64_t>
[[gnu::always_inline]] inline Field read_field(Memory& memory, uint64_t address) {
  uint64_t word = 0;
  memory.read(address & -sizeof word, word);
  return static_cast<Field>(word >> address % sizeof word * 8);
}

struct Position {
  uint64_t code = 0;
  uint64_t instruction = 0;  // Its address, or a frame object's f_lasti.
  bool is_generator = false;
};

constexpr size_t kBatch = 32;

// Copies of the fields of code objects, without their instructions.
class CodeHeads {
 public:
  static constexpr size_t kLongest = 208;

  explicit CodeHeads(const Layout& layout) : size_(layout.code_size) {}

  // Copies the head of each position's code with one system call, if all can be read. One that
  // cannot is left as zeros. At most kBatch.
  void fetch(std::span<const Position> positions);
  const void* operator[](size_t i) const { return &bytes_[i * size_]; }

 private:
  const size_t size_;
  alignas(uint64_t) std::array<char, kBatch * kLongest> bytes_;
};

// Nothing for a frame that Python's own tracebacks leave out, and for one that is half made or half
// gone, as the innermost can be in a signal handler. `head` is `position.code`, or a copy of it.
// With `may_be_freed`, the frame's thread may wake meanwhile, and the caller then drops the result.
std::optional<CodeAddress> line_at(const Interpreter& python, const void* head, Position position,
                                   bool may_be_freed = false);

}  // namespace hpcprof::stacks::python
