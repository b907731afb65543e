#include "collectors/mpi/call.h"

namespace hpcprof::mpi {
namespace {

bool is_on_own_stack(const ThreadLog& log, const arch::FrameRecord* record) {
  return log.stack.holds(reinterpret_cast<uint64_t>(record));
}

}  // namespace

// The return address of a call that was left may have survived, in a buffer that a later function
// has not filled.
bool MpiThread::is_inside(const ThreadLog& log, arch::CallFrame frame, const WrapperFrame& outer) {
  if (frame.record() >= outer.record) return false;
  // A fiber's stack may have been freed.
  if (is_on_own_stack(log, outer.record) && outer.record->return_address != outer.return_address)
    return false;
  return paths.may_be_under_wrapper(log, frame, outer.record);
}

bool MpiThread::is_inside_unfinished_call(ThreadLog& log, arch::CallFrame frame) {
  if (is_inside(log, frame, call)) return true;
  if (log.spin.open_site() != 0 && is_inside(log, frame, repeated_poll)) return true;
  // With a fiber on either side, the call may only be suspended.
  const WrapperFrame& unfinished = call.record != nullptr ? call : repeated_poll;
  const bool was_left =
      is_on_own_stack(log, unfinished.record) && is_on_own_stack(log, frame.record());
  if (was_left && log.recorder.is_window_open()) log.recorder.count(LossKind::kCallsAbandoned);
  log.spin.set_open_site(0);
  return false;
}

}  // namespace hpcprof::mpi
