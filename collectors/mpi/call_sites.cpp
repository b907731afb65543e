#include "collectors/mpi/call_sites.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/stacks/python/frames.h"
#include "common/stacks/rules.h"

namespace hpcprof::mpi {
namespace {

bool is_binding(const stacks::Module& module) {
  constexpr std::string_view kPrefixes[] = {
      "libmpi.so",    "libmpi_mpifh", "libmpi_usempi", "libmpi_cxx",  "libmpich.so", "libmpifort",
      "libmpichfort", "libfmpich",    "libmpicxx",     "libmpichcxx", "libmpi_abi",  "libopen_mpi"};
  const std::string_view name = file_name(module.path);
  return std::any_of(std::begin(kPrefixes), std::end(kPrefixes),
                     [name](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_in_mpi4py(std::string_view path) { return path.find("/mpi4py/") != std::string_view::npos; }

// Importing mpi4py initialises MPI, from under the frozen modules of Python's importer.
bool is_python_binding(std::string_view file) {
  return is_in_mpi4py(file) || file.starts_with("<frozen ");
}

// libffi makes the calls of ctypes and cffi. A tail call returns straight to the interpreter.
bool calls_for_python(Recorder& recorder, const stacks::Module& module) {
  static std::atomic<bool> has_looked;
  // A program may have loaded Python itself, after it started.
  if (is_in_mpi4py(module.path) && !has_looked.exchange(true)) recorder.look_for_python();
  const stacks::python::Interpreter* python = stacks::python::interpreter;
  return python != nullptr &&
         (is_in_mpi4py(module.path) || file_name(module.path).starts_with("libffi") ||
          (module.id == python->module && python->is_only_python));
}

stacks::CodeAddress code_at(uint64_t address) {
  const auto mapping = stacks::find_mapping(address);
  return mapping ? mapping->name(address) : stacks::code_address(0, address);
}

uint32_t site_of(Recorder& recorder, const Function& function, stacks::CodeAddress caller) {
  return recorder.site(Source::kMpi, function.name, caller, format::SiteKind::kCall,
                       function.buffers);
}

}  // namespace

CallSites::Entry CallSites::examine(Recorder& recorder, const Function* function, uint64_t pc,
                                    uint32_t generation) {
  static_assert(arch::kPreserved[0] == arch::kReturnAddress &&
                arch::kPreserved[1] == arch::kFramePointer);
  const ErrnoKeeper keep;
  const uint64_t call = pc - 1;
  const auto mapping = stacks::find_mapping(call);
  if (mapping && is_binding(*mapping->module)) {
    const stacks::Rule rule = stacks::rule_at(*mapping, call);
    const bool from_fp = rule.base_register == arch::kFramePointer;
    if (rule.kind == stacks::Rule::Kind::kSimple && rule.offset > 0 && rule.saved_at[0] != 0 &&
        (from_fp || rule.base_register == arch::kStackPointer)) {
      return {pc,          function, generation,       0,
              rule.offset, from_fp,  rule.saved_at[0], rule.saved_at[1]};
    }
  }
  if (mapping && calls_for_python(recorder, *mapping->module)) {
    return {.pc = pc, .function = function, .generation = generation, .is_from_python = true};
  }
  return {pc, function, generation, site_of(recorder, *function, code_at(call))};
}

uint32_t CallSites::step_out(Recorder& recorder, const Function* function, arch::CallFrame frame) {
  const uint32_t generation = stacks::unload_generation.load(std::memory_order_relaxed);
  for (Caller caller(frame);;) {
    Entry& entry = entry_for(caller.pc, function);
    if (!entry.is_for(caller.pc, function, generation)) {
      entry = examine(recorder, function, caller.pc, generation);
      paths_.note_site(log_, entry.site);
    }
    if (entry.is_from_python) return find_in_python(recorder, function, caller.pc);
    if (entry.site != 0) return entry.site;
    caller.leave(entry);
  }
}

const uint64_t* CallSites::origin(const Function* function, arch::CallFrame frame) {
  const uint32_t generation = stacks::unload_generation.load(std::memory_order_relaxed);
  for (Caller caller(frame);;) {
    const Entry& entry = entry_for(caller.pc, function);
    if (!entry.is_for(caller.pc, function, generation) || entry.is_from_python) return nullptr;
    if (entry.site != 0) return caller.pc_word;
    caller.leave(entry);
  }
}

uint32_t CallSites::find_in_python(Recorder& recorder, const Function* function, uint64_t pc) {
  const auto line = stacks::python::caller(is_python_binding);
  if (!line) return site_of(recorder, *function, code_at(pc - 1));
  python_entries_.resize(1 << kSlotBits);
  PythonEntry& entry =
      python_entries_[hash_slot(*line ^ reinterpret_cast<uint64_t>(function) << 20, kSlotBits)];
  if (entry.line != *line || entry.function != function) {
    entry = {*line, function, site_of(recorder, *function, *line)};
    paths_.note_site(log_, entry.site);
  }
  return entry.site;
}

}  // namespace hpcprof::mpi
