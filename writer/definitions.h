// Gathers what goes in definitions chunks, and gives each distinct stack a number.
#pragma once

#include <span>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "common/base/hash.h"
#include "common/format/definition_records.h"
#include "common/format/encoder.h"
#include "common/format/gpu_records.h"
#include "common/format/wall_time_records.h"
#include "common/stacks/modules.h"
#include "writer/output/names/perf_map.h"

namespace hpcprof {

class Definitions {
 public:
  template <class Record>
  void add(const Record& record) {
    if constexpr (std::is_same_v<Record, format::Communicator>) {
      // The operations on one that is left out are not paired.
      if (room_ != Room::kPlenty && spare_communicators_ == 0) return;
      if (room_ != Room::kPlenty) --spare_communicators_;
    }
    if constexpr (std::is_same_v<Record, format::Site>) {
      add_code(stacks::code_address(record.module, record.address));
    }
    fresh.add(record);
    if constexpr (std::is_same_v<Record, format::Process> || std::is_same_v<Record, format::Rank> ||
                  std::is_same_v<Record, format::Site> ||
                  std::is_same_v<Record, format::Communicator>) {
      repeated.add(record);
    }
  }

  // The id of the innermost frame. Defines the frames that are new.
  uint32_t intern_stack(std::span<const stacks::CodeAddress> frames, bool complete);

  // The id of a format::Path. Once there is no room for more, a new one has no frames.
  uint32_t intern_path(uint32_t site, std::span<const stacks::CodeAddress> frames, bool complete);

  // The id for a blocker whose file's name is not masked yet. Past a limit, new files are left out.
  uint32_t intern_blocker(format::Blocker blocker);

  // The id for these open ranges' sites, together with those of `parent`.
  uint32_t intern_scope(std::span<const uint64_t> sites, uint32_t parent = format::kNoScope);

  // Adds the new lines of the process's perf map, if a stack has had code that lies in no file.
  void name_generated_code();

  // What --max-size leaves for them. With little, a stack whose callers are new keeps only its
  // innermost frame. With none, a new stack has no frames.
  enum class Room : uint8_t { kPlenty, kLittle, kNone };
  Room room() const { return room_; }
  void set_room(Room room) { room_ = room; }

  format::Encoder fresh;
  format::Encoder repeated;  // Second copies, for a later chunk.

 private:
  struct Edge {
    uint32_t caller;
    stacks::CodeAddress code;
    bool operator==(const Edge&) const = default;
  };
  struct EdgeHash {
    size_t operator()(const Edge& edge) const noexcept {
      return hash_combine(edge.caller, edge.code);
    }
  };

  void add_code(stacks::CodeAddress code);
  void add_module(uint32_t id);
  void add_python_function(uint32_t id);

  std::unordered_map<Edge, uint32_t, EdgeHash> frames_;
  // The outer frames of the latest stack, which the next one mostly shares.
  std::vector<std::pair<Edge, uint32_t>> last_stack_;
  uint32_t last_frame_ = format::kCutRoot;
  std::unordered_map<Edge, uint32_t, EdgeHash> scopes_;
  uint32_t last_scope_ = format::kNoScope;
  std::unordered_map<uint64_t, uint32_t> paths_;  // By a hash of the site and the frames.
  std::unordered_map<std::string, uint32_t> blockers_;
  std::vector<bool> modules_defined_, python_functions_defined_;
  names::PerfMap perf_map_;
  uint64_t generated_name_bytes_ = 0;
  bool has_generated_code_ = false;
  Room room_ = Room::kPlenty;
  uint32_t spare_frames_ = 512, spare_communicators_ = 16;  // For when there is no room.
};

}  // namespace hpcprof
