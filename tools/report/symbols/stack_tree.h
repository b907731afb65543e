// A process's stacks as a tree of functions: inlined ones added, and hpcprof's own left out.
#pragma once

#include <unordered_map>
#include <vector>

#include "tools/report/input/stack_fold.h"
#include "tools/report/symbols/symbols.h"

namespace hpcprof::report {

struct StackNode {
  uint32_t parent = 0;  // Always below the node's own number. Node 0 is the root, and no function.
  uint32_t depth = 0;
  FunctionId function = 0;

  void serialize(auto& archive) { archive(parent, depth, function); }
};

// A tree whose nodes are found by their parent and function. It may have millions, so the index
// holds only their numbers, and none for a node that comes right after its parent, as most do.
class CallPaths {
 public:
  std::optional<uint32_t> find(uint32_t parent, FunctionId function) const;
  uint32_t obtain(uint32_t parent, FunctionId function);  // Adds the node if need be.

  void reserve(size_t count) { nodes_.reserve(count); }
  const std::vector<StackNode>& nodes() const { return nodes_; }
  std::vector<StackNode> take_nodes() && { return std::move(nodes_); }

 private:
  size_t place_of(uint32_t parent, FunctionId function) const;

  std::vector<StackNode> nodes_ = std::vector<StackNode>(1);
  std::vector<uint32_t> index_ = std::vector<uint32_t>(16);  // Open addressing; 0 is a free place.
  size_t indexed_ = 0;
};

// Numbers the pairs of a function and the line that calls it, which is empty if unknown.
class CallNumbers {
 public:
  using Call = std::pair<FunctionId, std::string>;

  uint32_t number_of(const Call& call) {
    const auto [entry, is_new] = numbers_.try_emplace(call, calls.size());
    if (is_new) calls.push_back(call);
    return entry->second;
  }

  std::vector<Call> calls;

 private:
  std::map<Call, uint32_t> numbers_;
};

class StackTree {
 public:
  // With `calls`, a function has a node for each line that calls it. A node's `function` is then
  // its number there.
  StackTree(const Definitions& definitions, const Symbols& symbols, CallNumbers* calls = nullptr);

  uint32_t node_without_stack() { return child(0, kNoStack); }
  uint32_t node_of_suspension() { return child(0, kSuspension); }

  // The node of a sample whose innermost frame is `frame`. It is never the root.
  uint32_t node_of(uint32_t frame);

  // Whether the stack of `frame` reaches its thread's first function.
  bool is_complete(uint32_t frame);

  const std::vector<StackNode>& nodes() const { return paths_.nodes(); }
  std::vector<StackNode> take_nodes() && { return std::move(paths_).take_nodes(); }

 private:
  // What a stack without a known root hangs from, and the node of one without any known frame.
  static constexpr uint32_t kCut = 1, kLost = 2;

  struct Mapped {
    uint32_t node;
    uint32_t line : 30;  // The one that is running in the node, as a place in `lines_`.
    bool complete : 1, own : 1;
  };

  Mapped map(uint32_t frame);
  void extend(const format::Frame& frame, Mapped& mapped);
  uint32_t number_of_line(const std::string& line);
  uint32_t child(uint32_t parent, FunctionId function, uint32_t called_at = 0);

  const Definitions& definitions_;
  const Symbols& symbols_;
  CallNumbers* const calls_;
  StackFold<Mapped> mapped_;
  CallPaths paths_;
  std::vector<const std::string*> lines_ = {nullptr};  // Only with `calls_`.
  std::unordered_map<const std::string*, uint32_t> line_numbers_;
  std::unordered_map<uint64_t, uint32_t> call_numbers_;  // By the line's number and the function.
};

}  // namespace hpcprof::report
