// A map that only grows, for any thread and any signal handler: it takes no lock, and is whole at
// every instruction.
#pragma once

#include <array>
#include <atomic>

#include "common/base/hash.h"

namespace hpcprof::osrt {

// It must lie in a block so large that our heap gives it as fresh, zero pages.
template <class Key, class Value, int kBits = 12>
class SharedMap {
 public:
  SharedMap() {}  // NOLINT(modernize-use-equals-default): that would let `new T()` clear it.

  Value* find(uint64_t hash, const auto& key) {
    Node* node = chain_of(hash).load(std::memory_order_acquire);
    while (node != nullptr && !(node->hash == hash && node->key == key)) node = node->next;
    return node != nullptr ? &node->value : nullptr;
  }

  // Two that race may both add a key. The later one is found from then on.
  Value& add(uint64_t hash, Key key, auto... value) {
    const std::atomic_ref chain = chain_of(hash);
    auto* node = new Node{hash, chain.load(), std::move(key), Value{value...}};
    while (!chain.compare_exchange_weak(node->next, node)) {
    }
    ++size_;
    return node->value;
  }

  size_t size() const { return size_; }

 private:
  struct Node {
    uint64_t hash;
    Node* next;
    Key key;
    Value value;
  };

  std::atomic_ref<Node*> chain_of(uint64_t hash) {
    return std::atomic_ref(chains_[hash_slot(hash, kBits)]);
  }

  std::array<Node*, 1 << kBits> chains_;
  std::atomic<size_t> size_ = 0;
};

}  // namespace hpcprof::osrt
