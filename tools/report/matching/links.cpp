#include "tools/report/matching/links.h"

namespace hpcprof::report {

class Links::Numberer : public MatchSink {
 public:
  Numberer(uint64_t first_message, std::atomic<uint64_t>& collectives, Outbox<Link>& links)
      : first_message_(first_message), collectives_(collectives), links_(links) {}

  void message(const Participant& send, const Participant& receive, uint64_t ordinal) override {
    add(send, first_message_ + ordinal);
    add(receive, first_message_ + ordinal);
  }

  void collective(std::span<const Participant> members) override {
    const uint64_t number = collectives_++;
    for (const Participant& member : members) add(member, number);
  }

  // Members without times are still members.
  void untimed_collective(std::span<const Participant> members) override { collective(members); }

 private:
  void add(const Participant& one, uint64_t number) {
    if (one->operation == Endpoint::kNoOperation) return;
    links_.emplace(RankWindow::holding(one.rank, one->operation), one->operation, number);
  }

  const uint64_t first_message_;
  std::atomic<uint64_t>& collectives_;
  Outbox<Link>& links_;
};

Links::Links(const Run& run, const Symbols& symbols, Progress& progress, bool follows_gpus)
    : matching_(symbols, alone_, true) {
  matching_.follows_gpus = follows_gpus;
  matching_.read(run, progress);
  matching_.fit_clocks();
  const bool has_every_call = matching_.first_untraced() == nullptr;
  if (has_every_call) matching_.find_waits();
  std::vector<uint64_t> firsts;
  for (const ParcelSpan shard : matching_.shards) {
    firsts.push_back(messages_);
    for (const Parcel& parcel : shard) {
      const Shard link{parcel.address};
      const bool sends =
          link.kind() == Shard::Kind::kLink && parcel.source == static_cast<uint64_t>(link.from());
      messages_ += sends ? parcel.extent.records : 0;
    }
  }
  links_ = matching_.send_to_ranks<Link>(
      has_every_call ? firsts.size() : 0, [&](size_t i, Outbox<Link>& outbox) {
        if (Shard{matching_.shards[i].front().address}.kind() == Shard::Kind::kKernels) return;
        Numberer numberer(firsts[i], collectives_, outbox);
        match_shard(matching_.store, matching_.shards[i], matching_.ranks, matching_.clocks,
                    numberer);
      });
}

Links::Cursor::Cursor(const Links& links, int32_t rank)
    : links_(&links),
      rank_(rank),
      waits_(std::make_unique<ParcelReader<Wait>>(
          links.matching_.store, RankWindow::all_of(links.matching_.waits, rank))) {}

std::optional<uint64_t> Links::Cursor::number_of(const Operation& operation) {
  constexpr uint64_t kSize = uint64_t{1} << RankWindow::kIndexBits;
  if (const uint64_t window = RankWindow::holding(rank_, operation.index); window != window_) {
    window_ = window;
    numbers_.assign(kSize, kUnbounded);
    for (ParcelReader<Link> link(links_->matching_.store,
                                 parcels_in(links_->links_, window, window));
         link; link.next()) {
      numbers_[link->operation % kSize] = link->number;
    }
  }
  const uint64_t number = numbers_[operation.index % kSize];
  return number != kUnbounded ? std::optional(number) : std::nullopt;
}

std::span<const CallWait> Links::Cursor::waits_of(const Slice& call) {
  found_.clear();
  for (ParcelReader<Wait>& wait = *waits_; wait && wait->call <= call.index; wait.next()) {
    if (wait->call == call.index && wait->has_cause())
      found_.push_back({wait->span(), wait->kind, wait->cause});
  }
  return found_;
}

}  // namespace hpcprof::report
