// Finds the function or kernel whose own work changes with the steps' lengths.
#pragma once

#include <functional>

#include "tools/report/domains/steps/step_lengths.h"
#include "tools/report/domains/steps/timed_work.h"
#include "tools/report/model/sample_labels.h"
#include "tools/report/symbols/stack_tree.h"

namespace hpcprof::report::stepping {

struct Cause {
  Function function;
  const Process* process = nullptr;
  double ns = 0;
  double first_ns = 0, last_ns = 0;  // Of one that grows: in a step of the first and last fifths.
  double others_ns = 0;              // The most that another process has.

  void compete(const Cause& other) {
    const double second_ns = other.process != process ? std::min(ns, other.ns) : 0;
    const double most_ns = std::max(others_ns, second_ns);
    if (other.ns > ns) *this = other;
    others_ns = most_ns;
  }
};

// One thread's work, or the kernels, as a call tree with each node's time by class of step.
class WorkTree {
 public:
  WorkTree(const Process& process, const Definitions& definitions, const Symbols& symbols,
           const Steps& steps, const Lengths& lengths);

  void fill(uint32_t thread, const std::vector<TimedWork::Piece>& pieces);

  // `lanes` is the number of threads in which chance could show a trend.
  std::optional<Cause> grown(size_t lanes) const;

  // Calls `take` with each slow step in which some function worked much longer than it usually
  // does.
  void find_spikes(const std::function<void(size_t, const Cause&)>& take) const;

 private:
  struct Sums {
    Fifths ns{};
    double squares = 0;
    double usual_ns = 0, usual_pieces = 0, slow_pieces = 0;

    void add(const Sums& more) {
      for (size_t k = 0; k < kFifths; ++k) ns[k] += more.ns[k];
      squares += more.squares;
      usual_ns += more.usual_ns;
      usual_pieces += more.usual_pieces;
      slow_pieces += more.slow_pieces;
    }
  };

  // A node's time in one slow step.
  struct Part {
    double ns = 0, longest_tick_ns = 0, longest_block_ns = 0;

    void add(const Part& more) {
      ns += more.ns;
      longest_tick_ns = std::max(longest_tick_ns, more.longest_tick_ns);
      longest_block_ns = std::max(longest_block_ns, more.longest_block_ns);
    }
  };

  // A node's time in a step, by least squares over the fifths.
  struct Line {
    double mean = 0, slope = 0;
    double at(size_t fifth) const {
      return std::max(mean + slope * (static_cast<double>(fifth) - 2), 0.0);
    }
  };

  bool lists(size_t step) const;
  double doubt_in(const Part& part, const Sums& sums) const;
  Line line_of(const Sums& sums) const;
  double uneven_error(const Sums& sums) const;
  bool is_waiting(const TimedWork::Piece& piece);
  template <class Value>
  void add_to_callers(std::map<uint32_t, Value>& by_node) const;
  Function function_of(uint32_t node) const;
  std::optional<uint32_t> most_telling(const std::map<uint32_t, double>& changes) const;
  bool is_inside_mpi(uint32_t node) const;

  const Process& process_;
  const Definitions& definitions_;
  const Symbols& symbols_;
  const Steps& steps_;
  const Lengths& lengths_;
  StackTree stacks_;
  SampleLabels labels_;
  bool is_gpu_ = false;
  Fifths counts_;  // This and the next are of the steps that the process lists.
  double usual_steps_;
  std::map<uint32_t, Sums> sums_;                    // By node.
  std::map<size_t, std::map<uint32_t, Part>> slow_;  // By step and node.
};

}  // namespace hpcprof::report::stepping
