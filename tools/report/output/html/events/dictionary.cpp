#include "tools/report/output/html/events/dictionary.h"

#include <fmt/format.h>

#include "tools/report/model/sample_labels.h"
#include "tools/report/output/html/events/row_table.h"
#include "tools/report/output/html/json.h"
#include "tools/report/symbols/constructs.h"

namespace hpcprof::report::html {

uint32_t Dictionary::Values::number_of(std::string_view identity, const auto& make_json) {
  const auto [entry, is_new] = numbers_.try_emplace(std::string(identity), numbers_.size());
  if (is_new) items_.append(items_.empty() ? "" : ",").append(make_json());
  return entry->second;
}

uint32_t Dictionary::Values::number_of(std::string_view json) {
  return number_of(json, [&] { return json; });
}

// Translates one process's numbers into the run's.
class Dictionary::Importer {
 public:
  Importer(Dictionary& run, const ExportedProcess& process, const ProcessKeys& own)
      : run_(run),
        process_(process),
        own_(own),
        sites_(process.definitions.sites.slots(), kUnset),
        call_lines_(own.calls.calls.size(), kUnset),
        parents_(own.nodes.size(), kUnset) {}

  uint32_t key_of(const RowKey& key) {
    using enum RowKey::Type;
    const bool has_named_form = key.type == kWait || key.type == kOperation;
    const std::string& detail = *own_.texts[key.type == kWait ? 0 : key.detail];
    const uint32_t detail_number = key.type == kWait ? key.detail
                                   : key.type == kEvent && key.detail != 0
                                       ? run_.texts_.number_of(detail)
                                       : text_of(detail);
    return run_.keys_.number_of(fmt::format(
        "[{},{},{},{},{},{}]", static_cast<int>(key.type),
        key.site == RowKey::kNoSite ? int64_t{-1} : site_of(key.site),
        node_of(own_.stacks[key.stack]), has_named_form ? text_of(*own_.texts[key.form]) : key.form,
        key.number, detail_number));
  }

 private:
  static constexpr uint32_t kUnset = UINT32_MAX;

  uint32_t text_of(std::string_view text) { return run_.texts_.number_of(quoted_text(text)); }

  uint32_t site_of(uint32_t slot) {
    if (sites_[slot] != kUnset) return sites_[slot];
    const Definitions& definitions = process_.definitions;
    const format::Site& site = definitions.sites.at(slot);
    const Role role = definitions.roles[slot];
    const SourceLocation& place = process_.symbols.place_of_site(definitions, site.id);
    std::string name = process_.site_name(slot), line = place.line;
    if (role == Role::kRegion) {
      const ConstructPlace construct = place_of_construct(definitions, process_.symbols, site);
      name = construct_text(name, construct);
      line = construct.location;
    }
    // Names that differ only past the length that the page shows stay apart.
    const bool is_kernel = role == Role::kKernel;
    const uint32_t name_number = run_.texts_.number_of((is_kernel ? "k" : "n") + name, [&] {
      return is_kernel ? quoted_function(name) : quoted_text(name);
    });
    return sites_[slot] = run_.sites_.number_of(
               fmt::format("[{},{},{},{},{}]", static_cast<int>(role), name_number,
                           text_of(role == Role::kRegion ? site.source : site.domain),
                           run_.function_of(place.functions.back()), run_.line_of(line)));
  }

  const CallNumbers::Call& call_of(uint32_t node) const {
    return own_.calls.calls[own_.nodes[node].function];
  }

  // The process's nodes have the line that calls them, and the run's the line that runs in them.
  uint32_t node_of(ProcessKeys::Stack stack) {
    const std::vector<StackNode>& nodes = own_.nodes;
    if (stack.first == 0) return 0;
    std::vector<uint32_t> pending;
    for (uint32_t node = stack.first; node != 0 && parents_[node] == kUnset;
         node = nodes[node].parent)
      pending.push_back(node);
    for (; !pending.empty(); pending.pop_back()) {
      const uint32_t node = pending.back(), caller = nodes[node].parent;
      uint32_t& line = call_lines_[nodes[node].function];
      if (line == kUnset) line = run_.line_of(call_of(node).second);
      parents_[node] =
          caller == 0 ? 0 : run_.node_of(parents_[caller], call_of(caller).first, line);
    }
    return run_.node_of(parents_[stack.first], call_of(stack.first).first,
                        stack.second != nullptr ? run_.line_of(*stack.second) : 0);
  }

  Dictionary& run_;
  const ExportedProcess& process_;
  const ProcessKeys& own_;
  std::vector<uint32_t> sites_, call_lines_;  // By slot, and by call.
  std::vector<uint32_t> parents_;             // By the process's node: the run's node above it.
};

// The functions that stand for no one function keep their numbers, and [no stack] is node 1.
Dictionary::Dictionary(const Symbols& symbols) : symbols_(symbols) {
  line_of("");
  texts_.number_of(quoted_text(""));
  for (FunctionId id = 0; id <= kSuspension; ++id) function_of(id);
  node_of(0, kNoStack, 0);
}

uint32_t Dictionary::function_of(FunctionId id) {
  const auto [entry, is_new] = function_numbers_.try_emplace(id, functions_.size());
  if (is_new) functions_.push_back(id);
  return entry->second;
}

uint32_t Dictionary::line_of(std::string_view line) {
  return lines_.number_of(line, [&] { return quoted_text(line); });
}

uint32_t Dictionary::node_of(uint32_t parent, FunctionId function, uint32_t line) {
  const auto [frame, is_new] =
      frame_numbers_.try_emplace(uint64_t{function} << 32 | line, frames_.size());
  if (is_new) frames_.emplace_back(function_of(function), line);
  return stacks_.obtain(parent, frame->second);
}

Dictionary::KeyNumbers Dictionary::add(const ExportedProcess& process, const ProcessKeys& own) {
  Importer importer(*this, process, own);
  KeyNumbers numbers;
  for (const RowKey& key : own.of_rows.keys()) numbers.of_rows.push_back(importer.key_of(key));
  for (const RowKey& key : own.of_pool.keys()) numbers.of_pool.push_back(importer.key_of(key));
  return numbers;
}

std::string Dictionary::json_members() const {
  std::vector<std::string> functions;
  for (const FunctionId id : functions_) {
    const Function& function = symbols_.function(id);
    functions.push_back(fmt::format("[{},{},{},{:d},{:d},{:d},{}]", quoted_function(function.name),
                                    quoted_text(function.module), quoted_text(function.location),
                                    function.is_mpi(), function.is_python,
                                    is_runtime_function(id, symbols_),
                                    static_cast<int>(layer_of(id, symbols_))));
  }
  return fmt::format(R"("functions":{},"lines":{},"texts":{},"sites":{},"keys":{})",
                     array_of(functions), lines_.json(), texts_.json(), sites_.json(),
                     keys_.json());
}

void Dictionary::write_stacks(std::string& out) const {
  put_varint(frames_.size(), out);
  for (const auto& [function, line] : frames_) {
    put_varint(function, out);
    put_varint(line, out);
  }
  const std::vector<StackNode>& nodes = stacks_.nodes();
  put_varint(nodes.size(), out);
  for (size_t node = 1; node < nodes.size(); ++node) put_varint(node - nodes[node].parent, out);
  for (size_t node = 1; node < nodes.size(); ++node) put_varint(nodes[node].function, out);
}

}  // namespace hpcprof::report::html
