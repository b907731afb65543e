// What a sample is put down to: the MPI function that it is under, or else the program's innermost
// function and line, with the library call that was made there.
#pragma once

#include <map>
#include <vector>

#include "tools/report/input/stack_fold.h"
#include "tools/report/symbols/symbols.h"

namespace hpcprof::report {

bool is_mpi_function(const Function& function);

// Whether it belongs to the C, C++ or Fortran library, or is not known.
bool is_runtime_function(FunctionId id, const Symbols& symbols);

struct SampleLabel {
  enum class Layer : uint8_t { kRuntime, kOpenMp, kProgram, kGpu, kMpi };

  Layer layer = Layer::kRuntime;
  FunctionId function = kUnknownCode;  // The MPI function, or the innermost outside the runtime.

  // The program's innermost function that has lines, or without any its innermost.
  FunctionId caller = kUnknownCode;
  const std::string* line = nullptr;  // The one that is running there; null if unknown.
  FunctionId callee = kUnknownCode;   // What that calls, if anything.

  // What the calls below `caller` do.
  bool allocates = false;  // As malloc and free do.
  bool maps = false;       // As mmap and brk do.
  bool locks = false;      // As taking a mutex does, but not waiting for a condition.

  bool is_own = false;  // The recorder itself runs or waits, as for a GPU at exit.

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated body.
  auto operator<=>(const SampleLabel&) const = default;

  // Time there is MPI's, CUDA's or OpenMP's, and their own tables explain it.
  bool is_in_library_wait() const { return layer == Layer::kOpenMp || layer >= Layer::kGpu; }

  // Whether the program lost that time by itself, and did not wait for its threads or children.
  bool is_stalled_by(format::BlockKind kind) const {
    using enum format::BlockKind;
    return !is_own && !is_in_library_wait() &&
           (kind == kSleep || kind == kIo || (kind == kLock && locks));
  }
};

SampleLabel::Layer layer_of(FunctionId id, const Symbols& symbols);

class SampleLabels {
 public:
  SampleLabels(const Definitions& definitions, const Symbols& symbols)
      : definitions_(definitions), symbols_(symbols), by_frame_(definitions) {}

  SampleLabel of(uint32_t frame);

 private:
  uint32_t enter(const SourceLocation& place, SampleLabel label);
  void enter(FunctionId id, const std::string& line, SampleLabel& label) const;

  const Definitions& definitions_;
  const Symbols& symbols_;

  // Many frames share a label, so each has only its number.
  StackFold<uint32_t> by_frame_;
  std::vector<SampleLabel> labels_ = std::vector<SampleLabel>(1);
  std::map<SampleLabel, uint32_t> numbers_;
  std::map<std::pair<uint32_t, const SourceLocation*>, uint32_t> by_caller_and_place_;
};

}  // namespace hpcprof::report
