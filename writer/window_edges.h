// Writes the times at which recording turns on and off, which a program may ask for without end.
//
// While the file has no room for them, the edges wait for the next flush. Of the windows until
// then, the last keeps its times, and the first is lengthened by all those in between. So the time
// that was recorded between two flushes stays exact, as the totals of that time do.
#pragma once

#include <vector>

#include "writer/definitions.h"

namespace hpcprof {

class WindowEdges {
 public:
  explicit WindowEdges(Definitions& definitions) : definitions_(definitions) {}

  // Openings and closings come in turn.
  void add(format::Window edge, bool has_room) {
    if (const size_t count = held_.size(); edge.open && count >= 3) {
      held_[count - 3].time_ns += held_[count - 1].time_ns - held_[count - 2].time_ns;
      held_.resize(count - 2);
    }
    held_.push_back(edge);
    if (has_room) flush();
  }

  void flush() {
    for (const format::Window& edge : held_) definitions_.add(edge);
    held_.clear();
  }

 private:
  Definitions& definitions_;
  std::vector<format::Window> held_;
};

}  // namespace hpcprof
