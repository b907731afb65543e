#include "tools/report/domains/steps/work_tree.h"

#include <numeric>

#include "tools/report/symbols/call_path.h"
#include "tools/report/symbols/names.h"

namespace hpcprof::report::stepping {

WorkTree::WorkTree(const Process& process, const Definitions& definitions, const Symbols& symbols,
                   const Steps& steps, const Lengths& lengths)
    : process_(process),
      definitions_(definitions),
      symbols_(symbols),
      steps_(steps),
      lengths_(lengths),
      stacks_(definitions, symbols),
      labels_(definitions, symbols),
      counts_(lengths.counts),
      usual_steps_(static_cast<double>(lengths.selected.size() - lengths.slow.size())) {
  for (size_t step = lengths.selected.begin; step < lengths.selected.end; ++step) {
    const int8_t kind = lengths.classes[step];
    if (kind == Lengths::kSlow || lists(step)) continue;
    --usual_steps_;
    if (kind >= 0) --counts_[static_cast<size_t>(kind)];
  }
  usual_steps_ = std::max(usual_steps_, 1.0);
}

// The steps may have been found in a file that lists more of the run.
bool WorkTree::lists(size_t step) const {
  return process_.unlisted.empty() ||
         process_.unlisted_ns(process_.from_run_time(steps_.spans[step])) == 0;
}

// A caller's number is below its callees'.
template <class Value>
void WorkTree::add_to_callers(std::map<uint32_t, Value>& by_node) const {
  for (auto entry = by_node.end(); !is_gpu_ && entry != by_node.begin();) {
    --entry;
    if (const uint32_t parent = stacks_.nodes()[entry->first].parent)
      by_node[parent].add(entry->second);
  }
}

void WorkTree::fill(uint32_t thread, const std::vector<TimedWork::Piece>& pieces) {
  is_gpu_ = thread == format::kNoThread;
  sums_.clear();
  slow_.clear();
  for (const TimedWork::Piece& piece : pieces) {
    const uint64_t time_ns = narrow(process_.to_run_time(piece.time_ns));
    const auto span = std::ranges::upper_bound(steps_.spans, time_ns, {}, &Interval::end_ns);
    if (span == steps_.spans.end() || time_ns < span->begin_ns || is_waiting(piece)) continue;
    const auto step = static_cast<size_t>(span - steps_.spans.begin());
    if (!lists(step)) continue;
    const int8_t kind = lengths_.classes[step];
    const auto ns = static_cast<double>(piece.ns);
    const uint32_t node = is_gpu_ ? piece.what : stacks_.node_of(piece.what);
    Sums& sums = sums_[node];
    if (kind == Lengths::kSlow) {
      slow_[step][node].add({ns, piece.is_on_cpu != 0 ? ns : 0, piece.is_on_cpu != 0 ? 0 : ns});
      ++sums.slow_pieces;
      continue;
    }
    sums.usual_ns += ns;
    ++sums.usual_pieces;
    if (kind < 0) continue;
    sums.ns[static_cast<size_t>(kind)] += ns;
    sums.squares += ns * ns;
  }
  add_to_callers(sums_);
  for (auto& [step, parts] : slow_) add_to_callers(parts);
}

std::optional<Cause> WorkTree::grown(size_t lanes) const {
  if (std::ranges::min(counts_) == 0) return std::nullopt;
  const bool is_uneven = lengths_.unlisted > 0 || counts_ != lengths_.counts;
  const double deviations = std::sqrt(9 + 2 * std::log(static_cast<double>(lanes)));
  double steps = 0;
  for (size_t k = 0; k < kFifths; ++k) steps += lengths_.steps_in(k);
  std::map<uint32_t, double> growth;
  for (const auto& [node, sums] : sums_) {
    const Line line = line_of(sums);
    // Samples err as a count does, and the slope's weights have a mean square of 2.
    const double error =
        is_uneven ? uneven_error(sums) : std::sqrt(2 * sums.squares) * kFifths / steps / 10;
    const double times = lengths_.grows_gradually() ? 1.25 : 2.5;
    if (line.slope > 0 && (is_gpu_ || line.slope >= deviations * error) &&
        line.at(kFifths - 1) >= times * line.at(0))
      growth[node] = (line.mean - line.at(0)) * steps;
  }
  const std::optional<uint32_t> node = most_telling(growth);
  if (!node) return std::nullopt;
  const Fifths& ns = sums_.at(*node).ns;
  return Cause{function_of(*node), &process_, growth[*node], ns.front() / counts_.front(),
               ns.back() / counts_.back()};
}

void WorkTree::find_spikes(const std::function<void(size_t, const Cause&)>& take) const {
  constexpr double kUsualTimes = 1.5, kManyPieces = 10;
  double usual_pieces = 0;
  for (const auto& [node, sums] : sums_) usual_pieces = std::max(usual_pieces, sums.usual_pieces);
  for (const auto& [step, parts] : slow_) {
    std::map<uint32_t, double> excess;
    for (const auto& [node, part] : parts) {
      const Sums& sums = sums_.at(node);
      const double usual_ns = sums.usual_ns / usual_steps_;
      // A thread is preempted at the very ticks that sample it, so one sample proves nothing,
      // unless its function runs in no other steps.
      const bool is_rare = sums.slow_pieces >= kManyPieces && usual_pieces >= kManyPieces &&
                           sums.usual_pieces * kManyPieces <= sums.slow_pieces &&
                           sums.usual_pieces * kManyPieces <= usual_pieces;
      const double doubt_ns = is_gpu_ || is_rare ? 0 : doubt_in(part, sums);
      if (part.ns > kUsualTimes * usual_ns + doubt_ns) excess[node] = part.ns - usual_ns;
    }
    if (const std::optional<uint32_t> node = most_telling(excess))
      take(step, Cause{function_of(*node), &process_, excess[*node]});
  }
}

// A virtual machine that was stopped leaves one tick for many periods. One sample of a function
// that blocks in other steps too may stand for the blocks of many.
double WorkTree::doubt_in(const Part& part, const Sums& sums) const {
  constexpr double kMostPeriods = 20;
  const auto period_ns = static_cast<double>(process_.facts.period_ns);
  return period_ns + part.longest_tick_ns +
         (sums.usual_pieces > 0 ? std::min(part.longest_block_ns, kMostPeriods * period_ns) : 0);
}

WorkTree::Line WorkTree::line_of(const Sums& sums) const {
  Line line;
  for (size_t k = 0; k < kFifths; ++k) {
    const double ns = sums.ns[k] / counts_[k];
    line.mean += ns / kFifths;
    line.slope += ns * (static_cast<double>(k) - 2) / 10;
  }
  return line;
}

// The standard error of that slope, where the fifths have very different numbers of steps.
double WorkTree::uneven_error(const Sums& sums) const {
  const double sample_ns =
      sums.squares / std::max(std::accumulate(sums.ns.begin(), sums.ns.end(), 0.0), 1.0);
  double variance = 0;
  for (size_t k = 0; k < kFifths; ++k) {
    const double weight = (static_cast<double>(k) - 2) / 10 / counts_[k];
    variance += weight * weight * sums.ns[k] * sample_ns;
  }
  return std::sqrt(variance);
}

// For another rank, thread or GPU, whose own work is then the cause.
bool WorkTree::is_waiting(const TimedWork::Piece& piece) {
  if (is_gpu_) return false;
  const SampleLabel label = labels_.of(piece.what);
  return label.is_own ||
         (label.is_in_library_wait() &&
          symbols_.function(label.function).name.find("MPI_File_") == std::string::npos);
}

Function WorkTree::function_of(uint32_t node) const {
  if (!is_gpu_) return symbols_.function(stacks_.nodes()[node].function);
  const std::string name = kernel_name(definitions_.sites.at(node).name);
  return {name, "", kernel_location(name)};
}

// The innermost of the program's functions that has most of the largest change, and a name if one
// does.
std::optional<uint32_t> WorkTree::most_telling(const std::map<uint32_t, double>& changes) const {
  // A callee is named in its caller's place if it has this much of the caller's change.
  constexpr double kMostOfIt = 0.7;
  double most = 0;
  for (const auto& [node, ns] : changes) most = std::max(most, ns);
  std::optional<uint32_t> best;
  std::tuple<bool, uint32_t, double> best_rank;
  for (const auto& [node, ns] : changes) {
    std::tuple<bool, uint32_t, double> rank{true, 0, ns};
    if (!is_gpu_) {
      const StackNode& known = stacks_.nodes()[node];
      const Function& function = symbols_.function(known.function);
      if (is_runtime_function(known.function, symbols_) || function.name == "_start" ||
          is_inside_mpi(node))
        continue;
      rank = {!function.is_nameless(), known.depth, ns};
    }
    if (ns >= kMostOfIt * most && (!best || rank > best_rank))
      std::tie(best, best_rank) = std::pair(node, rank);
  }
  return best;
}

bool WorkTree::is_inside_mpi(uint32_t node) const {
  for (; node != 0; node = stacks_.nodes()[node].parent) {
    if (symbols_.function(stacks_.nodes()[node].function).is_mpi()) return true;
  }
  return false;
}

}  // namespace hpcprof::report::stepping
