// What program threads put in their rings. Operations (format::Send to format::Access) go in as
// they are. The entries here are those that the recording thread has to work on first.
#pragma once

#include "format/record_traits.h"

namespace hpcprof {

// Their kinds are above every record's.

struct CallEntry {
  static constexpr format::RecordType kType{1001, "call"};
  uint64_t begin_ticks, end_ticks;
  uint32_t site;
  bool is_empty_poll;
};

// Its frames follow it, as stacks::CodeAddress, innermost first.
struct SampleEntry {
  static constexpr format::RecordType kType{1002, "sample"};
  uint64_t ticks;
  uint32_t periods;
  bool is_complete;
};

}  // namespace hpcprof
