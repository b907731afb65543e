#include "tools/report/output/html/events/process_keys.h"

#include <fmt/format.h>

#include "tools/report/output/html/json.h"

namespace hpcprof::report::html {
namespace {

std::string value_text(const Arg& arg) {
  if (const auto* const number = std::get_if<uint64_t>(&arg.value)) return std::to_string(*number);
  if (const auto* const text = std::get_if<std::string_view>(&arg.value)) return std::string(*text);
  if (const auto* const real = std::get_if<double>(&arg.value)) return fmt::format("{:.3g}", *real);
  return std::get<bool>(arg.value) ? "yes" : "no";
}

}  // namespace

uint32_t KeyList::number_of(const RowKey& key) {
  const auto [entry, is_new] = numbers_.try_emplace(key, keys_.size());
  if (is_new) keys_.push_back(key);
  return entry->second;
}

ProcessKeys::ProcessKeys(const Definitions& definitions, const Symbols& symbols)
    : definitions_(definitions),
      symbols_(symbols),
      tree_(std::in_place, definitions, symbols, &calls),
      stack_by_frame_(definitions.frames.slots()) {
  text_of("");
}

void ProcessKeys::finish() {
  nodes = std::move(*tree_).take_nodes();
  tree_.reset();
  stack_by_frame_ = std::vector<uint32_t>();
  stack_numbers_.clear();
}

uint32_t ProcessKeys::place_of(Stack stack) {
  const std::string_view line = stack.second != nullptr ? *stack.second : std::string_view();
  const auto [entry, is_new] = stack_numbers_.try_emplace({stack.first, line}, stacks.size());
  if (is_new) stacks.push_back(stack);
  return entry->second;
}

uint32_t ProcessKeys::stack_of(uint32_t frame) {
  const uint32_t slot = definitions_.frames.slot_of(frame);
  uint32_t& known = stack_by_frame_[slot];
  if (known != 0) return known;
  if (slot == 0) return known = place_of({tree_->node_of(format::kCutRoot), nullptr});
  const uint32_t node = tree_->node_of(frame);
  const format::Frame& leaf = definitions_.frames.at(slot);
  const SourceLocation& place = symbols_.place(definitions_, leaf.module, leaf.address);
  const bool is_in_place =
      calls.calls[tree_->nodes()[node].function].first == place.functions.back();
  return known = place_of({node, is_in_place ? &place.line : nullptr});
}

uint32_t ProcessKeys::text_of(std::string_view text) {
  auto found = text_numbers_.find(text);
  if (found == text_numbers_.end()) {
    found = text_numbers_.emplace(text, texts.size()).first;
    texts.push_back(&found->first);
  }
  return found->second;
}

uint32_t ProcessKeys::text_of(Args args) {
  constexpr std::string_view kKnown[] = {"device", "context",     "stream",
                                         "bytes",  "correlation", "launch stack"};
  std::vector<std::string> pairs;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string_view name = args[i].name;
    if (std::ranges::count(kKnown, name) > 0) continue;
    std::string value;
    if (std::holds_alternative<Arg::Bracket>(args[i].value)) {
      while (!args[++i].is_closing()) value += (value.empty() ? "" : "x") + value_text(args[i]);
    } else {
      value = value_text(args[i]);
    }
    pairs.push_back(fmt::format(R"(["{}",{}])", name, quoted_text(value)));
  }
  return pairs.empty() ? 0 : text_of(array_of(pairs));
}

}  // namespace hpcprof::report::html
