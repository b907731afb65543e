#include "tools/report/model/sample_labels.h"

#include <algorithm>

namespace hpcprof::report {
namespace {

using Words = std::initializer_list<std::string_view>;

bool begins_with_one(std::string_view text, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool holds_one(std::string_view text, Words parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return text.find(part) != std::string_view::npos; });
}

}  // namespace

SampleLabel::Layer layer_of(FunctionId id, const Symbols& symbols) {
  using enum SampleLabel::Layer;
  const Function& function = symbols.function(id);
  // An MPI function that ends in a jump leaves only its library on the stack.
  if (is_mpi_function(function) ||
      begins_with_one(function.module,
                      {"libmpi.", "libmpich", "libopen-pal", "libopen-rte", "libpmix"})) {
    return kMpi;
  }
  if (is_runtime_function(id, symbols)) return kRuntime;
  if (function.name == "[OpenMP idle]" ||
      begins_with_one(function.module, {"libgomp", "libomp.", "libomp-", "libiomp", "libnvomp"})) {
    return kOpenMp;
  }
  return begins_with_one(function.module, {"libcuda.", "libcudart", "libcupti"}) ? kGpu : kProgram;
}

bool is_mpi_function(const Function& function) {
  return function.name.starts_with("MPI_") || function.name.starts_with("PMPI_");
}

bool is_runtime_function(FunctionId id, const Symbols& symbols) {
  const Function& function = symbols.function(id);
  return id <= kAnonymousCode || function.name == "[vdso]" ||
         (holds_one(function.location, {"/include/"}) &&
          holds_one(function.location, {"/c++/", "/bits/"})) ||
         begins_with_one(function.module, {"libc.", "libc-", "libm.", "libm-", "libpthread",
                                           "libstdc++", "libgfortran", "ld-linux"});
}

void SampleLabels::enter(FunctionId id, const std::string& line, SampleLabel& label) const {
  using enum SampleLabel::Layer;
  if (label.layer == kMpi) {
    if (!is_mpi_function(symbols_.function(label.function)) &&
        is_mpi_function(symbols_.function(id)))
      label.function = id;
    return;
  }
  const SampleLabel::Layer layer = layer_of(id, symbols_);
  if (layer != kRuntime || label.layer == kRuntime) {
    label.function = id;
    label.layer = label.layer == kGpu ? std::max(layer, kGpu) : layer;
  }
  if (layer == kProgram && (!line.empty() || label.line == nullptr)) {
    label = {label.layer, id, id, line.empty() ? nullptr : &line};
    return;
  }
  const std::string& name = symbols_.function(id).name;
  if (label.callee == kUnknownCode && symbols_.function(id).location.find("/include/") == name.npos)
    label.callee = id;
  label.allocates |= begins_with_one(name, {"operator new", "operator delete", "posix_memalign"}) ||
                     name.ends_with("alloc") || name.ends_with("free");
  label.maps |= holds_one(name, {"mmap", "munmap", "mremap", "madvise", "brk"});
  label.locks |= holds_one(name, {"mutex_lock", "mutex_timedlock", "mutex_clocklock", "rwlock",
                                  "lll_lock", "flock", "lockf", "fcntl"});
}

// Returns the number of the label at `place`, if `label` is its caller's.
uint32_t SampleLabels::enter(const SourceLocation& place, SampleLabel label) {
  const bool is_own = symbols_.is_own(place, label.is_own);
  for (size_t i = 0; i < place.functions.size(); ++i) {
    if (place.functions[i] != kOwnCode || label.function == kUnknownCode)
      enter(place.functions[i], place.line_in(i), label);
  }
  label.is_own = is_own;
  const auto [entry, is_new] = numbers_.try_emplace(label, labels_.size());
  if (is_new) labels_.push_back(label);
  return entry->second;
}

SampleLabel SampleLabels::of(uint32_t frame) {
  const uint32_t own = by_frame_.of(frame, [&](const format::Frame& next, uint32_t& number) {
    const SourceLocation& place = symbols_.place(definitions_, next.module, next.address);
    const auto [entry, is_new] = by_caller_and_place_.try_emplace({number, &place});
    if (is_new) entry->second = enter(place, labels_[number]);
    number = entry->second;
  });
  return labels_[own];
}

}  // namespace hpcprof::report
