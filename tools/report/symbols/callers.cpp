#include "tools/report/symbols/callers.h"

#include <algorithm>
#include <array>

namespace hpcprof::report {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool starts_thread(const Function& function) {
  return function.name == "_start" || starts_with_any(function.module, {"libc.so", "libpthread"});
}

// Code that a language puts between the programmer's line and MPI.
bool is_language_runtime(const Function& function) {
  return starts_thread(function) ||
         starts_with_any(function.module,
                         {"libcaf_", "libicaf", "libgfortran", "libstdc++", "libboost_mpi"}) ||
         starts_with_any(function.name, {"_gfortran_caf_", "boost::mpi::", "MPI::"}) ||
         std::ranges::any_of(
             std::array{"/include/c++/", "/mpi4py/", "/runtime-libraries/mpi/"},
             [&](auto part) { return function.location.find(part) != std::string::npos; });
}

bool has_site(const Definitions& definitions, const format::Site& site, uint32_t frame) {
  const format::Frame& known = definitions.frames[frame];
  return known.module == site.module && known.address == site.address;
}

}  // namespace

CallPath path_to_site(const Definitions& definitions, const Symbols& symbols,
                      const format::Site& site, uint32_t frame) {
  while (definitions.is_frame(frame) && !has_site(definitions, site, frame))
    frame = definitions.caller_of(frame);
  if (!definitions.is_frame(frame)) {
    const SourceLocation& place = symbols.place_of_site(definitions, site.id);
    CallPath path{{kUnknownCallers, ""}};
    for (size_t i = 0; i < place.functions.size(); ++i)
      path.push_back({place.functions[i], place.line_in(i)});
    return path;
  }
  CallPath path = call_path(definitions, symbols, frame);
  if (path.empty()) return {{kOwnCode, ""}};
  // In a stripped program, _start has no name.
  const auto in_libc = [&](const PathEntry& entry) {
    return starts_thread(symbols.function(entry.function));
  };
  const bool has_nameless_start = path.size() > 2 && path[0].function != kUnknownCallers &&
                                  path[0].line.empty() && in_libc(path[1]);
  path.erase(path.begin(), std::find_if_not(path.begin() + (has_nameless_start ? 1 : 0),
                                            path.end() - 1, in_libc));
  return path;
}

const Callers::Known& Callers::add(const std::string& call, const CallPath& path, uint64_t weight,
                                   const Symbols& symbols) {
  std::vector<PathEntry> own(path.rbegin(), path.rend());
  const auto drop_callers = [&](auto which) {
    own.erase(std::remove_if(own.begin() + 1, own.end(), which), own.end());
  };
  drop_callers([&](const PathEntry& entry) {
    return is_language_runtime(symbols.function(entry.function));
  });
  // Next to code with lines, code without them is somebody else's library.
  if (std::ranges::any_of(own, [](const PathEntry& entry) { return !entry.line.empty(); })) {
    drop_callers([](const PathEntry& entry) {
      return entry.line.empty() && entry.function != kUnknownCallers;
    });
  }
  Known& known = paths_[{call, std::move(own)}];
  add_to(known.weight, weight);
  return known;
}

// Neighbouring paths that agree up to some depth.
struct Callers::Branch {
  Paths::iterator begin, end;
  const PathEntry* entry = nullptr;  // At that depth. Null if they end before it.
  uint64_t weight = 0;

  bool is_known() const { return entry != nullptr && entry->function != kUnknownCallers; }
};

std::vector<Callers::Branch> Callers::branches_of(const Branch& trunk, size_t depth) {
  std::vector<Branch> branches;
  for (auto path = trunk.begin; path != trunk.end; branches.back().end = ++path) {
    const auto& [call, entries] = path->first;
    const PathEntry* const entry = depth < entries.size() ? &entries[depth] : nullptr;
    if (branches.empty() || branches.back().entry == nullptr || entry == nullptr ||
        *branches.back().entry != *entry || branches.back().begin->first.first != call) {
      branches.push_back({path, path, entry});
    }
    add_to(branches.back().weight, path->second.weight);
  }
  return branches;
}

// Returns whether it has told some paths apart. If not, they all have `via`.
bool Callers::split(const Branch& trunk, size_t depth, const std::optional<PathEntry>& via,
                    bool must_split) {
  const std::vector<Branch> branches = branches_of(trunk, depth);
  const Branch* main = nullptr;
  uint64_t known_weight = 0;
  bool is_split = must_split;
  for (const Branch& branch : branches) {
    if (!branch.is_known()) continue;
    is_split |= main != nullptr;
    add_to(known_weight, branch.weight);
    if (main == nullptr || branch.weight > main->weight) main = &branch;
  }
  if (main != nullptr && main->weight < scaled_by(known_weight, 9, 10)) main = nullptr;
  if (main != nullptr) is_split |= split(*main, depth + 1, is_split ? *main->entry : via, false);
  for (const Branch& branch : branches) {
    if (&branch == main) continue;
    for (auto path = branch.begin; path != branch.end; ++path) {
      path->second.via = is_split && branch.entry != nullptr ? *branch.entry : via;
    }
  }
  return is_split;
}

void Callers::tell_apart(const Symbols& symbols) {
  for (const Branch& line : branches_of({paths_.begin(), paths_.end()}, 0)) {
    const bool has_caller_with_line = std::any_of(line.begin, line.end, [](const auto& path) {
      return path.first.second.size() > 1 && !path.first.second[1].line.empty();
    });
    split(line, 1, std::nullopt,
          is_language_runtime(symbols.function(line.entry->function)) ||
              (line.entry->line.empty() && has_caller_with_line));
  }
}

std::optional<PathEntry> Callers::heaviest_via(const std::string& call,
                                               const PathEntry& line) const {
  std::map<PathEntry, uint64_t> weights;
  for (auto path = paths_.lower_bound({call, {line}});
       path != paths_.end() && path->first.first == call && path->first.second.front() == line;
       ++path) {
    const auto& [weight, via] = path->second;
    if (via && via->function != kUnknownCallers) add_to(weights[*via], weight);
  }
  if (weights.empty()) return std::nullopt;
  return std::ranges::max_element(weights, {}, [](const auto& via) { return via.second; })->first;
}

void Callers::add_all(const Callers& more) {
  for (const auto& [path, known] : more.paths_) add_to(paths_[path].weight, known.weight);
}

void Callers::take_all(const Callers& all) {
  for (const auto& [path, known] : all.paths_) paths_[path].weight = known.weight;
}

}  // namespace hpcprof::report
