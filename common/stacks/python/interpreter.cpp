#include "common/stacks/python/interpreter.h"

#include <algorithm>

#include "common/base/arch/instruction.h"
#include "common/base/large_table.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "common/stacks/exported_symbols.h"
#include "common/stacks/memory.h"
#include "common/stacks/python/code.h"
#include "common/stacks/unwind_table.h"

namespace hpcprof::stacks::python {

std::atomic<const Interpreter*> interpreter;

namespace {

// A program may load Python again and again, so the oldest place is reused.
HPCPROF_LARGE_TABLE constinit std::array<Interpreter, 16> interpreters{};
std::atomic<size_t> interpreter_count;

// A bit for each module that is known to hold no Python whose frames can be read.
HPCPROF_LARGE_TABLE std::array<std::atomic<uint64_t>, 1024> other_modules;

// GCC moves a function's unlikely paths elsewhere. They are where it jumps with its frame in place.
AddressRange cold_part_of(const Mapping& mapping, AddressRange code) {
  using Flow = arch::Instruction::Flow;
  const auto entry = find_unwind_row(mapping, code.low);
  for (uint64_t at = code.low; entry && at + arch::kDecodedBytes < code.high;) {
    const arch::Instruction one = arch::decode(reinterpret_cast<const uint8_t*>(at));
    const uint64_t target = at + static_cast<uint64_t>(one.distance);
    if ((one.flow == Flow::kJump || one.flow == Flow::kBranch) && !code.holds(target)) {
      const auto row = find_unwind_row(mapping, target);
      if (row && row->frame_top.offset > entry->frame_top.offset) {
        return unwind_entry_around(mapping, target);
      }
    }
    at += std::max<uint64_t>(one.length, 1);
  }
  return {};
}

std::array<AddressRange, 2> parts_of(const Mapping& mapping, uint64_t function) {
  const AddressRange hot = unwind_entry_around(mapping, function);
  std::array<AddressRange, 2> parts = {hot, cold_part_of(mapping, hot)};
  for (AddressRange& part : parts) part = {mapping.name(part.low), mapping.name(part.high)};
  return parts;
}

// `find` gives a symbol's address, or 0. Returns the reason if it cannot.
std::string_view adopt_interpreter(int minor_version, auto find, bool can_unload) {
  const Layout* layout = std::ranges::find(kLayouts, minor_version, &Layout::minor_version);
  Interpreter found{};
  found.code_type = find("PyCode_Type");
  found.frame_type = find("PyFrame_Type");
  found.is_initialized = reinterpret_cast<int (*)()>(find("Py_IsInitialized"));
  found.own_thread_state = reinterpret_cast<void* (*)()>(find("PyGILState_GetThisThreadState"));
  const uint64_t loop = find("_PyEval_EvalFrameDefault");
  const auto mapping = find_mapping(loop);
  if (layout == std::end(kLayouts) || found.code_type == 0 || !mapping ||
      found.is_initialized == nullptr || found.own_thread_state == nullptr) {
    return "this version's layout is not known; use CPython 3.9 to 3.14";
  }
  // The type is read in both of the ways that frames and code objects are.
  CodeHeads type(*layout);
  type.fetch(std::array{Position{found.code_type}});
  uint64_t code_size = 0;
  if (!Memory({}, 0).read(found.code_type + kTypeBasicSize, code_size) ||
      *static_cast<const uint64_t*>(type[0]) == 0) {
    return "process_vm_readv or process_vm_writev is refused; allow both in the container's "
           "seccomp filter";
  }
  if (code_size != layout->code_size) {
    return "its objects are not laid out as usual; use a build that is not free-threaded";
  }
  const std::string_view file = file_name(mapping->module->path);
  found.layout = *layout;
  found.module = mapping->module->id;
  found.is_only_python = file.starts_with("python") || file.starts_with("libpython");
  found.bias = mapping->bias;
  found.can_unload = can_unload;
  if (layout->has_frame_objects()) found.loop = parts_of(*mapping, loop);
  interpreter = &(interpreters[interpreter_count++ % interpreters.size()] = found);
  return {};
}

// Without running any of its code. 0 if it is none that we know.
int minor_version_of(auto find) {
  if (const uint64_t version = find("Py_Version")) {  // From 3.11 on.
    const uint64_t number = *reinterpret_cast<const uint64_t*>(version);
    return number >> 24 == 3 ? static_cast<int>(number >> 16 & 0xff) : 0;
  }
  return find("Py_NewRef") != 0 ? 10 : find("PyFrame_GetCode") != 0 ? 9 : 0;
}

}  // namespace

const Interpreter* loaded_interpreter() {
  const Interpreter* python = interpreter.load(std::memory_order_acquire);
  if (python == nullptr || !python->can_unload) return python;
  const auto code = reinterpret_cast<uint64_t>(python->is_initialized);
  const auto mapping = find_mapping(code);
  const bool is_in_place =
      mapping && mapping->module->id == python->module && mapping->bias == python->bias;
  return is_in_place ? python : nullptr;
}

// glibc never unloads a library in which dlsym(RTLD_DEFAULT) has found a name for us.
std::string find_interpreter() {
  if (loaded_interpreter() != nullptr) return {};
  const auto find = [](const char* name) {
    return reinterpret_cast<uint64_t>(dlsym(RTLD_DEFAULT, name));
  };
  const char* (*get_version)() = nullptr;
  std::string complaint;
  if (bind_symbol(RTLD_DEFAULT, "Py_GetVersion", get_version)) {
    const std::string_view why = adopt_interpreter(minor_version_of(find), find, false);
    if (!why.empty()) {
      const std::string_view words = get_version();
      complaint.append("Python ").append(words.substr(0, words.find(' ')));
      complaint.append(" is shown by its native frames, because ").append(why);
    }
  }
  dlerror();  // The program must not find our failed look-up there.
  return complaint;
}

void meet_module(const Mapping& mapping) {
  std::atomic<uint64_t>& known = other_modules[mapping.module->id / 64];
  const uint64_t bit = uint64_t{1} << mapping.module->id % 64;
  if ((known.load(std::memory_order_relaxed) & bit) != 0) return;
  const Interpreter* python = interpreter.load(std::memory_order_acquire);
  if (python != nullptr && python->module == mapping.module->id && python->bias == mapping.bias)
    return;
  const auto find = [&](const char* name) { return exported_symbol(mapping, name); };
  if (find("_PyEval_EvalFrameDefault") == 0 ||
      (loaded_interpreter() == nullptr &&
       !adopt_interpreter(minor_version_of(find), find, true).empty())) {
    known |= bit;
  }
}

}  // namespace hpcprof::stacks::python
