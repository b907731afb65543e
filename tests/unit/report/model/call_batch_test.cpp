// Batches of calls stand for exactly the events that would otherwise come one by one.
#include "tools/report/model/call_batch.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"
#include "tools/report/model/event_stream.h"

namespace hpcprof::report::call_batch_test {

constexpr uint64_t kRounds = 3000;
constexpr uint32_t kSendrecv = 60;

// One of two ranks, all in one chunk. In each round of 10 us, rank 0 waits 2 in MPI_Sendrecv and
// rank 1 waits 1 in MPI_Allreduce. Now and then a round has something that the others lack.
Recording loop(int32_t rank, std::string_view more_fields = "", std::string_view more_times = "") {
  const int32_t peer = 1 - rank;
  format::Encoder encoder;
  uint64_t id = 0, posted = 0, us = 0;
  const auto call = [&](uint32_t site, uint64_t begin, uint64_t end, const auto&... operations) {
    encoder.add(format::Call{(us + begin) * kMicrosecond, (us + end) * kMicrosecond, site});
    (encoder.add(operations), ...);
  };
  for (uint64_t round = 0; round < kRounds; ++round, us += 10) {
    const int32_t tag = round / 100 == 5 ? static_cast<int32_t>(round) : 0;
    id += 2;
    call(kSendrecv, rank == 0 ? 0 : 2, 3, format::Send{id - 1, 8, kWorld, peer, tag, false},
         format::Receive{id, 8, kWorld, peer, tag, kSendrecv, false});
    if (round % 700 == 0)
      encoder.add(format::Sample{(us + 3) * kMicrosecond, RankScript::kPack, 1});
    call(kAllreduce, rank == 0 ? 5 : 4, 6, format::Collective{++id, 4, 4, kWorld, format::kNone});
    if (round % 1000 == 200) call(kIrecv, 7, 7, format::Post{posted = ++id, kWorld, peer, 9999});
    if (round % 1000 == 210) call(kSend, 7, 7, format::Send{++id, 16, kWorld, peer, 9999, false});
    if (round % 1000 == 220)
      call(kWait, 7, 8, format::Receive{posted, 16, kWorld, peer, 9999, kIrecv, true});
  }
  RankScript script(rank, 2);
  script.recording.define(format::Site{kSendrecv, "mpi", "MPI_Sendrecv", 0, 0});
  script.recording.chunk(
      {.kind = format::ChunkKind::kEvents, .thread = 1, .last_ns = us * kMicrosecond},
      {std::string(encoder.payload().fields).append(more_fields),
       std::string(encoder.payload().times).append(more_times)});
  return script.pause(us / 1000).end();
}

struct EventLog : EventSink {
  Needs needs() const override {
    return {.roles = {Role::kCommunication}, .operations = true, .samples = true};
  }

  using EventSink::add;
  void add(const Slice& s) override {
    lines.push_back(fmt::format("call {} {} {} {} {} {} {}", s.site, s.thread, s.span.begin_ns,
                                s.span.end_ns, s.selected_ns, s.index, s.is_selected));
  }
  void add(const Operation& o) override {
    lines.push_back(fmt::format(
        "{} {} {} {} {} {} {} {} {} {} {} of {} {} {}", static_cast<int>(o.kind), o.is_pending,
        o.is_ending, o.id, o.index, o.communicator, o.peer, o.tag, o.site, o.bytes_sent,
        o.bytes_received, o.call->site, o.call->index, o.call->span.end_ns));
  }
  void add(const Sample& /*sample*/) override { lines.emplace_back("sample"); }
  void add(const Gap& /*gap*/) override { lines.emplace_back("gap"); }

  std::vector<std::string> lines;
};

struct BatchLog final : EventLog, CallBatchSink {
  using EventLog::add;
  void add(const CallBatch& batch) override {
    batched += batch.calls.size();
    for (const CallBatch::Call& call : batch.calls) {
      add(batch.slice_of(call));
      batch.for_each_operation(call, [this](const Operation& operation) { add(operation); });
    }
  }

  size_t batched = 0;
};

// Returns the events, after checking that they are the same with batches and without.
std::vector<std::string> events_of(const Recording& recording) {
  const Report report({recording});
  const Process& process = report.context().run.processes.front();
  const Definitions definitions = read_definitions(process);
  EventLog alone, beside;
  BatchLog batches;
  Progress silence;
  EventStream(process, definitions, {}, std::array<EventSink*, 1>{&alone}).run(silence);
  EventStream(process, definitions, {}, std::array<EventSink*, 2>{&batches, &beside}).run(silence);
  EXPECT_GT(batches.batched, kRounds);
  EXPECT_EQ(batches.lines, alone.lines);
  EXPECT_EQ(beside.lines, alone.lines);
  return alone.lines;
}

TEST(CallBatch, StandsForTheSameEvents) {
  // MPI_Init and MPI_Finalize, 5 samples, and 3 times 3 more calls with an operation each.
  EXPECT_EQ(events_of(loop(0)).size(), 5 * kRounds + 2 + 5 + 18);
}

TEST(CallBatch, EndsWhereARepeatedCallHasNoTimes) {
  format::Encoder more;
  more.add(format::Call{0, 1, kAllreduce});
  more.add(format::Call{1, 2, kAllreduce});
  more.add(format::Call{2, 3, kAllreduce});
  const std::vector<std::string> events =
      events_of(loop(0, more.payload().fields, std::string_view("\0\1", 2)));
  EXPECT_EQ(events.size(), events_of(loop(0)).size() + 2);
  EXPECT_EQ(events.end()[-2], "gap");
}

TEST(CallBatch, GivesExactTotalsAndWaits) {
  const Report report({loop(0), loop(1)});
  const auto ns = [](uint64_t us) { return std::to_string(us * kRounds * kMicrosecond); };
  EXPECT_THAT(report.rows("mpi", "name,calls,total_ns,bytes_sent,bytes_received"),
              testing::IsSupersetOf({"MPI_Sendrecv,6000," + ns(4) + ",48000,48000",
                                     "MPI_Allreduce,6000," + ns(3) + ",24000,24000"}));
  const Table waits = report.analyse({"waits"}).tables[0];
  std::map<std::string, uint64_t> by_call;
  for (const Row& row : waits.rows)
    by_call[waits.at(row, "name").text()] += waits.at(row, "wait_ns").count();
  EXPECT_THAT(by_call, testing::ElementsAre(std::pair("MPI_Allreduce", kRounds * kMicrosecond),
                                            std::pair("MPI_Sendrecv", 2 * kRounds * kMicrosecond)));
}

}  // namespace hpcprof::report::call_batch_test
