#include "writer/definitions.h"

#include "common/base/secrets.h"
#include "common/base/text.h"
#include "common/format/call_path_records.h"
#include "common/format/python_records.h"
#include "common/format/team_records.h"
#include "common/stacks/python/code.h"
#include "common/stacks/python/functions.h"

namespace hpcprof {
namespace {

// About 5 MB. Past it the table starts again, and stacks are defined a second time.
constexpr size_t kMaxFrames = 100'000;

static_assert(format::kPythonModule == stacks::python::kModule &&
              format::kPythonLineBits == stacks::python::kLineBits);

// Returns whether `id` is new.
bool mark_defined(std::vector<bool>& defined, uint32_t id) {
  if (id >= defined.size()) defined.resize(id + 1);
  const bool is_new = !defined[id];
  defined[id] = true;
  return is_new;
}

}  // namespace

void Definitions::add_code(stacks::CodeAddress code) {
  has_generated_code_ |=
      stacks::module_of(code) == format::kNoModule && code > format::kIdleAddress;
  if (stacks::module_of(code) != format::kPythonModule) return add_module(stacks::module_of(code));
  add_python_function(stacks::python::function_of(code));
}

void Definitions::add_python_function(uint32_t id) {
  if (!mark_defined(python_functions_defined_, id)) return;
  const stacks::python::Function& function = stacks::python::function_by_id(id);
  fresh.add(format::PythonFunction{id, std::string(function.name), std::string(function.file),
                                   function.first_line});
}

void Definitions::add_module(uint32_t id) {
  if (id == format::kNoModule || !mark_defined(modules_defined_, id)) return;
  const stacks::Module& module = stacks::module_by_id(id);
  fresh.add(format::Module{id, std::string(module.path), hex(module.build_id), module.is_own(),
                           module.stamp != 0 ? hex(module.stamp) : ""});
}

// Past the limit, a line of the perf map is still written, but without its name, because it may
// replace the name of an address that was defined earlier.
void Definitions::name_generated_code() {
  constexpr uint64_t kMaxReadBytes = 8 << 20, kMaxNameBytes = 32 << 20;
  if (!has_generated_code_) return;
  perf_map_.read(kMaxReadBytes, [this](format::GeneratedCode& code) {
    generated_name_bytes_ += code.name.size();
    if (room_ != Room::kPlenty || generated_name_bytes_ > kMaxNameBytes) code.name.clear();
    fresh.add(code);
  });
}

uint32_t Definitions::intern_stack(std::span<const stacks::CodeAddress> frames, bool complete) {
  if (frames_.size() >= kMaxFrames && room_ == Room::kPlenty) frames_.clear(), last_stack_.clear();
  uint32_t frame = complete ? format::kCompleteRoot : format::kCutRoot;
  auto code = frames.rbegin();
  size_t shared = 0;
  for (; code != frames.rend() && shared < last_stack_.size(); ++code, ++shared) {
    if (last_stack_[shared].first != Edge{frame, *code}) break;
    frame = last_stack_[shared].second;
  }
  last_stack_.resize(shared);
  for (; code != frames.rend(); ++code) {
    const Edge edge{frame, *code};
    if (const auto known = frames_.find(edge); known != frames_.end()) {
      frame = last_stack_.emplace_back(edge, known->second).second;
      continue;
    }
    const bool is_innermost = code + 1 == frames.rend();
    if (room_ == Room::kNone || (room_ == Room::kLittle && !is_innermost)) {
      if (spare_frames_ == 0)
        return is_innermost ? format::kCutRoot : intern_stack(frames.first(1), false);
      --spare_frames_;
    }
    if (frames_.size() >= 2 * kMaxFrames) return format::kCutRoot;
    ++last_frame_;
    add_code(*code);
    fresh.add(format::Frame{last_frame_, last_frame_ - frame, stacks::module_of(*code),
                            stacks::address_of(*code)});
    frame = frames_[edge] = last_frame_;
  }
  return frame;
}

uint32_t Definitions::intern_path(uint32_t site, std::span<const stacks::CodeAddress> frames,
                                  bool complete) {
  constexpr size_t kMaxPaths = 20'000;  // A recursive program can have any number.
  uint64_t hash = hash_combine(0, site);
  for (const stacks::CodeAddress code : frames) hash = hash_combine(hash, code);
  if (const auto known = paths_.find(hash); known != paths_.end()) return known->second;
  if ((room_ != Room::kPlenty || paths_.size() >= kMaxPaths) && !frames.empty())
    return intern_path(site, {}, false);
  const auto id = static_cast<uint32_t>(paths_.size() + 1);
  fresh.add(format::Path{id, site, intern_stack(frames, complete)});
  return paths_[hash] = id;
}

uint32_t Definitions::intern_blocker(format::Blocker blocker) {
  constexpr size_t kMaxBlockers = 4096;
  const auto key = [&] {
    return (blocker.call + static_cast<char>(blocker.kind)).append(blocker.file);
  };
  if ((room_ != Room::kPlenty || blockers_.size() >= kMaxBlockers) && !blockers_.contains(key())) {
    blocker.file.clear();
  }
  const auto [known, is_new] = blockers_.emplace(key(), blockers_.size() + 1);
  if (is_new) {
    fresh.add(
        format::Blocker{known->second, blocker.kind, blocker.call, mask_secrets(blocker.file)});
  }
  return known->second;
}

uint32_t Definitions::intern_scope(std::span<const uint64_t> sites, uint32_t parent) {
  if (scopes_.size() >= kMaxFrames) scopes_.clear();
  for (const uint64_t site : sites) {
    if (site == 0) continue;  // This range is not traced, and only keeps the window open.
    uint32_t& id = scopes_[{parent, site}];
    if (id == 0) fresh.add(format::Scope{id = ++last_scope_, parent, static_cast<uint32_t>(site)});
    parent = id;
  }
  return parent;
}

}  // namespace hpcprof
