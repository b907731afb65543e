#include "tools/report/domains/steps/timed_work.h"

namespace hpcprof::report {
namespace {

class TimedWorkSink final : public DomainSink<TimedWork> {
 public:
  using DomainSink::DomainSink;

  Needs needs() const override {
    return {.roles = {Role::kKernel}, .samples = true, .off_cpu_samples = true};
  }

  using DomainSink::add;

  void add(const Slice& kernel) override {
    if (kernel.is_selected) keep(format::kNoThread, kernel.span, kernel.site, false);
  }

  void add(const Sample& sample) override {
    const bool is_on_cpu = format::is_on_cpu(sample.state);
    if (!sample.time_ns || sample.overlap == Overlap::kNone ||
        (!is_on_cpu && sample.state != format::RunState::kBlocked) ||
        is_idle_helper(sample, process_, definitions_))
      return;
    keep(sample.thread, sample.span(), sample.frame, is_on_cpu);
  }

 private:
  static constexpr size_t kMaxPieces = 1 << 18;

  // Once there are too many, short pieces add up, and the one that fills a quantum stands for them.
  void keep(uint32_t thread, Interval span, uint32_t what, bool is_on_cpu) {
    const uint64_t time_ns = is_on_cpu ? span.end_ns : span.begin_ns + span.length() / 2;
    TimedWork::Piece piece{time_ns, span.length(), what, is_on_cpu};
    if (!is_kept(piece, left_ns_.obtain(thread))) return;
    result_.by_thread[thread].push_back(piece);
    if (++pieces_ < kMaxPieces) return;
    uint64_t all_ns = 0;
    for (const auto& [id, pieces] : result_.by_thread) {
      for (const TimedWork::Piece& one : pieces) add_to(all_ns, one.ns);
    }
    quantum_ns_ = all_ns / (kMaxPieces / 2) + 1;
    pieces_ = 0;
    for (auto& [id, pieces] : result_.by_thread) {
      uint64_t left_ns = 0;
      size_t count = 0;
      for (TimedWork::Piece one : pieces) {
        if (is_kept(one, left_ns)) pieces[count++] = one;
      }
      pieces.resize(count);
      pieces_ += count;
    }
  }

  bool is_kept(TimedWork::Piece& piece, uint64_t& left_ns) const {
    if (piece.ns >= quantum_ns_) return true;
    add_to(left_ns, piece.ns);
    if (left_ns < quantum_ns_) return false;
    piece.ns = std::exchange(left_ns, 0);
    return true;
  }

  IdTable<uint64_t> left_ns_;  // By thread.
  uint64_t quantum_ns_ = 0;
  size_t pieces_ = 0;
};

}  // namespace

const SinkKind kTimedWorkSink = sink_kind<TimedWorkSink>();

}  // namespace hpcprof::report
