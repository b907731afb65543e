// What the rows of one process are about. A row holds only the number of its key.
#pragma once

#include <unordered_map>

#include "common/base/hash.h"
#include "tools/report/output/timeline/args.h"
#include "tools/report/symbols/stack_tree.h"

namespace hpcprof::report::html {

// web/store/outline.js has the names of `Type` and `Form`, in the same order.
struct RowKey {
  enum class Type : uint32_t { kEvent, kSample, kWait, kOperation, kHeap };
  enum Form : uint32_t { kListed, kUnfinished, kPolls, kTotal, kUntimed };

  enum Flag : int32_t { kLacksBytes = 1, kOfIdleHelper = 2 };

  static constexpr uint32_t kNoSite = UINT32_MAX;

  Type type = Type::kEvent;
  uint32_t site = kNoSite;  // A slot.
  uint32_t stack = 0;       // A place in ProcessKeys::stacks.
  // An event's Form, a sample's state, a wait's kind, or the text of an operation's name.
  uint32_t form = 0;
  // A wait's cause or an operation's peer. Otherwise its Flags.
  int32_t number = 0;
  // A wait's causing lane. Otherwise the text of the arguments, the blocker or the communicator.
  uint32_t detail = 0;

  bool operator==(const RowKey&) const = default;
};

// Numbers keys by their first appearance.
class KeyList {
 public:
  uint32_t number_of(const RowKey& key);
  const std::vector<RowKey>& keys() const { return keys_; }

 private:
  struct Hash {
    size_t operator()(const RowKey& key) const {
      const auto pair = [](auto high, uint32_t low) {
        return static_cast<uint64_t>(high) << 32 | low;
      };
      return hash_combine(hash_combine(pair(key.type, key.site), pair(key.stack, key.form)),
                          pair(key.number, key.detail));
    }
  };

  std::vector<RowKey> keys_;
  std::unordered_map<RowKey, uint32_t, Hash> numbers_;
};

class ProcessKeys {
 public:
  // A node of the tree, and the line that is running in it.
  using Stack = std::pair<uint32_t, const std::string*>;

  ProcessKeys(const Definitions& definitions, const Symbols& symbols);
  ProcessKeys(const ProcessKeys&) = delete;

  uint32_t number_of(const RowKey& key) { return of_rows.number_of(key); }
  uint32_t stack_of(uint32_t frame);
  uint32_t suspension() { return place_of({tree_->node_of_suspension(), nullptr}); }
  uint32_t text_of(std::string_view text);

  // Their text is a JSON list of pairs of strings. It lacks those that a row or its lane gives.
  uint32_t text_of(Args args);

  // Fills `nodes`, and frees what is kept for each frame. No stack may be added after it.
  void finish();

  CallNumbers calls;
  std::vector<StackNode> nodes;  // A node's `function` is a place in `calls`.
  KeyList of_rows, of_pool;
  std::vector<Stack> stacks{{0, nullptr}};  // The first stands for none.
  std::vector<const std::string*> texts;    // The first is empty.

 private:
  uint32_t place_of(Stack stack);

  const Definitions& definitions_;
  const Symbols& symbols_;

  std::optional<StackTree> tree_;
  std::vector<uint32_t> stack_by_frame_;  // By the frame's slot; 0 until it is needed.
  std::map<std::pair<uint32_t, std::string_view>, uint32_t> stack_numbers_;
  std::map<std::string, uint32_t, std::less<>> text_numbers_;
};

}  // namespace hpcprof::report::html
