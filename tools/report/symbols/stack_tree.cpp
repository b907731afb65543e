#include "tools/report/symbols/stack_tree.h"

#include <utility>

namespace hpcprof::report {

size_t CallPaths::place_of(uint32_t parent, FunctionId function) const {
  const uint64_t hash = (uint64_t{function} << 32 | parent) * 0x9e3779b97f4a7c15;
  for (size_t place = hash >> 32;; ++place) {
    place &= index_.size() - 1;
    const StackNode& node = nodes_[index_[place]];
    if (index_[place] == 0 || (node.parent == parent && node.function == function)) return place;
  }
}

std::optional<uint32_t> CallPaths::find(uint32_t parent, FunctionId function) const {
  if (const uint32_t next = parent + 1;
      next < nodes_.size() && nodes_[next].parent == parent && nodes_[next].function == function)
    return next;
  const uint32_t node = index_[place_of(parent, function)];
  return node != 0 ? std::optional(node) : std::nullopt;
}

uint32_t CallPaths::obtain(uint32_t parent, FunctionId function) {
  const auto node = static_cast<uint32_t>(nodes_.size());
  if (node != parent + 1) {
    if (const std::optional<uint32_t> known = find(parent, function)) return *known;
    if (4 * ++indexed_ > 3 * index_.size()) {
      for (const uint32_t old : std::exchange(index_, std::vector<uint32_t>(2 * index_.size()))) {
        if (old != 0) index_[place_of(nodes_[old].parent, nodes_[old].function)] = old;
      }
    }
    index_[place_of(parent, function)] = node;
  }
  nodes_.push_back({parent, nodes_[parent].depth + 1, function});
  return node;
}

StackTree::StackTree(const Definitions& definitions, const Symbols& symbols, CallNumbers* calls)
    : definitions_(definitions),
      symbols_(symbols),
      calls_(calls),
      mapped_(definitions, {0, 0, true, false}, {kCut, 0, false, false}) {
  paths_.reserve(definitions.frames.slots() + 2);
  child(0, kUnknownCallers);
  child(kCut, kUnknownCode);
}

uint32_t StackTree::node_of(uint32_t frame) {
  const Mapped mapped = map(frame);
  if (mapped.own) return child(mapped.node, kOwnCode, mapped.line);
  return mapped.node == 0 || mapped.node == kCut ? kLost : mapped.node;
}

bool StackTree::is_complete(uint32_t frame) {
  const Mapped mapped = map(frame);
  return mapped.complete && frame != format::kCompleteRoot;
}

StackTree::Mapped StackTree::map(uint32_t frame) {
  return mapped_.of(frame,
                    [this](const format::Frame& next, Mapped& mapped) { extend(next, mapped); });
}

void StackTree::extend(const format::Frame& frame, Mapped& mapped) {
  const SourceLocation& place = symbols_.place(definitions_, frame.module, frame.address);
  mapped.own = symbols_.is_own(place, mapped.own);
  if (mapped.own) return;
  for (size_t i = 0; i < place.functions.size(); ++i) {
    if (nodes()[mapped.node].depth >= kMaxStackDepth) mapped = {kCut, 0, false, false};
    mapped.node = child(mapped.node, place.functions[i], mapped.line);
    if (calls_ != nullptr) mapped.line = number_of_line(place.line_in(i));
  }
  if (mapped.node == kLost) mapped.complete = false;
}

uint32_t StackTree::number_of_line(const std::string& line) {
  const auto [entry, is_new] = line_numbers_.try_emplace(&line, lines_.size());
  if (is_new) lines_.push_back(&line);
  return entry->second;
}

uint32_t StackTree::child(uint32_t parent, FunctionId function, uint32_t called_at) {
  if (calls_ != nullptr) {
    const auto [entry, is_new] = call_numbers_.try_emplace(uint64_t{called_at} << 32 | function);
    if (is_new)
      entry->second = calls_->number_of({function, called_at != 0 ? *lines_[called_at] : ""});
    function = entry->second;
  }
  if (nodes().size() < kMaxStackNodes) return paths_.obtain(parent, function);
  return paths_.find(parent, function).value_or(kLost);
}

}  // namespace hpcprof::report
