#include <random>

#include "tests/unit/writer/recording.h"
#include "writer/tracks/folded_operations.h"
#include "writer/tracks/gpu_track.h"
#include "writer/tracks/off_cpu_track.h"
#include "writer/tracks/window.h"

namespace hpcprof {
namespace {

TEST(Ring, EntriesOfAnySizeArriveWholeAndInOrder) {
  constexpr uint32_t kEntries = 20'000;
  const auto ring = std::make_unique<Ring<4096>>();
  const auto size_of = [](uint32_t kind) { return 8 * (hash_combine(kind, 0) % 100); };
  std::thread producer([&] {
    for (uint32_t kind = 1; kind <= kEntries; ++kind) {
      while (!ring->has_room(size_of(kind)) && !ring->make_room(size_of(kind)))
        std::this_thread::yield();
      std::memset(ring->append(kind, size_of(kind)), static_cast<char>(kind), size_of(kind));
      ring->commit();
    }
  });
  for (uint32_t next = 1; next <= kEntries; std::this_thread::yield()) {
    ring->consume([&](uint32_t kind, const void* payload, size_t bytes) {
      EXPECT_EQ(kind, next++);
      EXPECT_EQ(std::string(static_cast<const char*>(payload), bytes),
                std::string(size_of(kind), static_cast<char>(kind)));
    });
  }
  producer.join();
}

TEST(Window, SpansAreCutToTheWindowsThatTheyMeet) {
  Options options = default_options();
  options.capture = CaptureRange::kPcontrol;
  Window window(options, 0);
  for (const uint64_t edge : {10, 20, 30, 40, 50, 60}) window.toggle(edge);
  using Span = std::pair<uint64_t, uint64_t>;
  const auto clipped = [&](Span span) {
    return window.clip(span.first, span.second) ? span : Span();
  };
  EXPECT_EQ(clipped({12, 15}), Span(12, 15));
  EXPECT_EQ(clipped({5, 25}), Span(10, 20));
  EXPECT_EQ(clipped({25, 70}), Span(30, 60));
  EXPECT_EQ(clipped({55, 58}), Span(55, 58));
  for (const Span& outside : {Span(1, 9), Span(20, 29), Span(41, 49), Span(60, 99)}) {
    EXPECT_EQ(clipped(outside), Span());
  }
}

TEST_F(Recording, ThreadsThatComeAndGoLoseNothing) {
  start();
  std::atomic<uint64_t> bytes = 0;
  std::vector<std::thread> threads(6);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      ThreadLog& own = attach();
      bytes += send(own, 30'000);  // Several times the ring.
      own.end();
    });
  }
  for (std::thread& thread : threads) thread.join();
  const Contents contents = finish();
  EXPECT_EQ(contents.listed_calls, 6 * 30'000);
  EXPECT_EQ(contents.bytes_sent, bytes);
  EXPECT_EQ(contents.threads.size(), 7);
  EXPECT_TRUE(contents.losses.empty());
}

TEST_F(Recording, SamplesAreStoredOrCounted) {
  start();
  const std::vector<stacks::CodeAddress> frames(1000, 0x1234);
  for (int i = 0; i < 500; ++i) log->push_sample({log->now(), 1, true}, frames);
  Contents contents = finish();
  EXPECT_GT(contents.samples, 0);
  EXPECT_EQ(contents.samples + contents.losses[LossKind::kSamplesDropped], 500);
}

TEST_F(Recording, NearMaxSizeTotalsStayExact) {
  options.max_size = 64 << 10;
  start();
  const uint64_t bytes = send(*log, 50'000);
  Contents contents = finish();
  EXPECT_LE(file.bytes.size(), options.max_size);
  EXPECT_EQ(contents.listed_calls + contents.folded_calls, 50'000);
  EXPECT_EQ(contents.losses[LossKind::kFoldedAtMaxSize], contents.folded_calls);
  EXPECT_EQ(contents.bytes_sent, bytes);
  EXPECT_GE(contents.gaps, 1);
}

// Thread N sends one message of N bytes, and has one sample. A thread that a flush meets is never
// merged, so they come in small groups.
TEST_F(Recording, ThreadsThatFindNoRoomAreMergedWithTheirTotals) {
  constexpr uint64_t kThreads = 1000;
  options.max_size = 32 << 10;
  start();
  for (uint64_t i = 1; i <= kThreads; ++i) {
    ThreadLog& other = attach();
    other.push(CallEntry{other.now(), other.now(), site, false});
    other.push(format::Send{.id = i, .bytes = i});
    other.commit();
    other.push_sample({other.now(), 1, true}, std::vector<stacks::CodeAddress>{0x1234});
    recorder->name_thread(other.tid, "named");
    other.end();
    if (i % 5 == 0) recorder->catch_up();
  }
  Contents contents = finish();
  EXPECT_LE(file.bytes.size(), options.max_size);
  EXPECT_EQ(contents.listed_calls + contents.folded_calls, kThreads);
  EXPECT_EQ(contents.bytes_sent, kThreads * (kThreads + 1) / 2);
  EXPECT_EQ(contents.samples, kThreads);
  // Besides those, the file has the main thread and the made-up one.
  EXPECT_EQ(contents.threads.size() - 2 + contents.losses[LossKind::kThreadsMerged], kThreads);
}

TEST_F(Recording, ANameThatManyThreadsUseIsChargedForEach) {
  constexpr uint64_t kThreads = 16, kNames = 1000;
  options.max_size = 64 << 10;
  start();
  std::vector<ThreadLog*> team;
  while (team.size() < kThreads) team.push_back(&attach());
  for (uint64_t i = 0; i < 2 * kNames; ++i) {
    const auto kind = format::SiteKind::kPushPop;
    const uint32_t name = recorder->named_site(Source::kNvtx, kind, std::to_string(i % kNames)).id;
    for (ThreadLog* member : team) {
      const uint64_t ticks = member->now();
      member->push(RangeEndEntry{ticks - hash_combine(ticks, i) % 100'000, ticks, i, name, kind});
      member->commit();
    }
    if (i % 20 == 0) recorder->catch_up();
  }
  const Contents contents = finish();
  EXPECT_LE(file.bytes.size(), options.max_size);
  EXPECT_EQ(contents.listed_ranges + contents.folded_calls, 2 * kNames * kThreads);
}

TEST_F(Recording, LateNamesHaveAShareOfTheirOwnAndAreThenAllMerged) {
  options.max_size = 64 << 10;
  start();
  send(*log, 50'000);
  recorder->catch_up();
  const auto is_merged = [&](const std::string& name, format::SiteKind kind) {
    return recorder->named_site(Source::kCuda, kind, name).merged;
  };
  EXPECT_FALSE(is_merged("last phase", format::SiteKind::kKernel));
  EXPECT_TRUE(is_merged(std::string(1 << 10, 'x'), format::SiteKind::kKernel));
  recorder->catch_up();
  EXPECT_TRUE(is_merged("x", format::SiteKind::kKernel));
  EXPECT_FALSE(is_merged("last phase", format::SiteKind::kKernel));
  EXPECT_FALSE(is_merged("cudaFree", format::SiteKind::kCall));
  finish();
}

struct Resumption {
  void operator()(const format::FoldedMessages& r) {
    lines.insert((r.sent ? "sent " : "received ") + std::to_string(r.count) +
                 (r.tag_sum == r.count * format::hash_of_tag(7) ? " of tag 7" : ""));
  }
  void operator()(const format::FoldedCollectives& r) {
    lines.insert(std::to_string(r.count) + " of request " + std::to_string(r.request));
  }
  void operator()(const format::Resume& r) { lines.insert("up to " + std::to_string(r.last_id)); }
  void operator()(const format::Post& r) { lines.insert("post " + std::to_string(r.id)); }
  void operator()(const format::Send& r) { lines.insert("send " + std::to_string(r.id)); }
  void operator()(const format::Receive& r) { lines.insert("receive " + std::to_string(r.id)); }

  std::set<std::string> lines;
};

TEST(FoldedOperations, CountWhatEndedAndListWhatStraddlesAnEdge) {
  using namespace format;
  FoldedOperations folded;
  folded.add(Receive{1, 8, 1, 3, 7, 0, true});  // It was posted before the gap.
  folded.add(Post{2, 1, kAny, kAny});
  folded.add(Post{3, 1, 3, 7});
  folded.add(Send{4, 8, 1, 3, 7, true});
  folded.add(Send{5, 8, 1, 3, 7, true});
  folded.add(Send{6, 8, 1, 3, 7, true});
  folded.add(Send{7, 8, 1, 3, 7, false});
  folded.add(Collective{8, 0, 0, 1, kNone, true});
  folded.add(Access{.id = 9, .comm = 1, .pending = true, .request = 2});
  folded.add(Receive{2, 8, 1, 3, 7, 0, true});
  folded.add(Completion{4, 0, 0, Outcome::kCancelled});
  folded.add(Completion{5, 0, 0, Outcome::kUnseen});
  folded.add(Completion{8});
  Encoder out;
  EXPECT_FALSE(folded.resume(out, {1, 1}, 10));
  ASSERT_TRUE(folded.resume(out, {1, 1}, 1000));
  Resumption written;
  Decoder(out.payload()).for_each(written);
  EXPECT_EQ(
      written.lines,
      (std::set<std::string>{"up to 9", "sent 2 of tag 7", "received 1 of tag 7", "1 of request 0",
                             "1 of request 2", "receive 1", "post 3", "send 6"}));

  folded.add(Post{10, 1, kAny, 7});
  folded.add(Completion{10, 0, 0, Outcome::kUnseen});
  EXPECT_FALSE(folded.resume(out, {1, 1}, 1000));
}

TEST_F(Recording, AStalledDiskCostsDetailButNoTotals) {
  constexpr uint64_t kCalls = 1'000'000;  // Over 10 bytes each, against a backlog of 8 MiB.
  std::unique_lock stall(file.stall);
  start();
  const uint64_t bytes = send(*log, kCalls);
  stall.unlock();
  Contents contents = finish();
  EXPECT_LT(file.bytes.size(), 9 << 20);
  EXPECT_EQ(contents.listed_calls + contents.folded_calls, kCalls);
  EXPECT_EQ(contents.losses[LossKind::kFoldedInStall], contents.folded_calls);
  EXPECT_EQ(contents.bytes_sent, bytes);
}

// Blocks of 1 ms in two places by turns, with no flush among them.
TEST(OffCpuTrack, AStallLeavesOneTotalForEachPlace) {
  TrackContext context(TickSource{}, Options{}, 0);
  EventChunk chunk;
  OffCpuTrack track(context, chunk);
  Look look{.time_ns = kSecond};
  track.restart(look);
  for (uint32_t block = 0; block < 1000; ++block) {
    ++look.blocks;
    look.place = BlockedPlace{10 + block % 2, 1};
    track.advance(look);
    track.stay(look.time_ns += kMillisecond, false);
    look.place.reset();
    look.time_ns += kMicrosecond;
    look.cpu_ns += kMicrosecond;
    track.advance(look);
    track.fold();
  }
  EXPECT_TRUE(chunk.empty());
  track.settle();
  format::Encoder wanted;
  for (const uint32_t frame : {10U, 11U})
    wanted.add(format::OffCpuTotal{format::RunState::kBlocked, 1, frame, 500'000, 500});
  EXPECT_EQ(chunk.records.payload().fields, wanted.payload().fields);
}

// The period of looks 300 ms after a start-up that slept half of its time.
uint64_t period_after_start_up(uint64_t blocked_ns_a_look) {
  constexpr uint64_t kGapNs = 5 * kMillisecond;
  TrackContext context(TickSource{}, Options{}, 0);
  context.period_ns = kGapNs;
  EventChunk chunk;
  OffCpuTrack track(context, chunk);
  Look look{.time_ns = kSecond};
  track.restart(look);
  const auto watch = [&](uint64_t blocked_ns) {
    for (int i = 0; i < 60; ++i) {
      look.time_ns += kGapNs;
      look.cpu_ns += kGapNs - blocked_ns;
      look.blocks += blocked_ns != 0 ? 3 : 0;
      track.advance(look);
    }
  };
  watch(kGapNs / 2);
  track.end_start_up(look.time_ns);
  watch(blocked_ns_a_look);
  return track.wanted_period_ns();
}

TEST(OffCpuTrack, LooksSlowDownAfterAStartUpUnlessBlocksGoOn) {
  EXPECT_EQ(period_after_start_up(0), OffCpuTrack::kSlowPeriod);
  EXPECT_EQ(period_after_start_up(kMillisecond / 2), 5 * kMillisecond);
}

TEST_F(Recording, AFullDiskIsToldOnceAndTheFileReadsToTheCut) {
  file.most_bytes = 400'000;
  start();
  send(*log, 100'000);
  const Contents contents = finish();
  EXPECT_EQ(file.lines, std::vector<std::string>{"full"});
  EXPECT_GT(contents.listed_calls, 0);
  EXPECT_EQ(contents.state, format::State::kRunning);
}

TEST_F(Recording, OnlyACallThatHasNotEndedIsOpen) {
  start();
  const auto enter = [&](ThreadLog& in, int32_t peer) {
    in.open_call.start_describing(site);
    in.open_call.await(0, peer, 77);
    const uint64_t ticks = in.now();
    in.open_call.enter(ticks);
    return ticks;
  };
  ThreadLog& other = attach();
  const uint64_t begin = enter(other, 1);
  other.push(CallEntry{begin, other.now(), site, false});
  other.commit();
  enter(*log, 2);
  const Contents contents = finish(format::State::kAbort);
  ASSERT_EQ(contents.open_calls.size(), 1);
  EXPECT_EQ(contents.open_calls[0].peers, std::vector{2});
  EXPECT_EQ(contents.state, format::State::kAbort);
}

// Launches 1 to 20,000 are inside a range, and 20,001 is outside the window.
TEST_F(Recording, LateGpuWorkIsCreditedToItsLaunchListedOrNot) {
  constexpr uint32_t kLaunches = 20'000;
  options.capture = CaptureRange::kCudaProfilerApi;
  options.max_size = 16 << 10;
  start();
  recorder->set_capture(true);
  log->ranges.pushed.push_back(
      {.id = 1, .begin_ticks = 0, .site = 42, .domain = nullptr, .captures = false});
  for (uint32_t i = 1; i <= kLaunches; ++i) log->push_launch({log->now(), i, 0, false}, {});
  recorder->set_capture(false);
  log->push_launch({log->now(), kLaunches + 1, 0, false}, {});

  GpuBatch batch;
  uint64_t gpu_ns = 0;
  for (uint32_t i = kLaunches + 1; i > 0; --i) {
    format::Kernel& kernel = batch.kernels.emplace_back();
    kernel.correlation = i;
    kernel.site = site;
    kernel.begin_ns = i == 1 ? 0 : now_ns();
    kernel.end_ns = kernel.begin_ns + i;
    gpu_ns += i > 1 && i <= kLaunches ? i : 0;
  }
  recorder->submit(batch);
  Contents contents = finish();
  EXPECT_GT(contents.folded_calls, 0);
  EXPECT_EQ(contents.listed_kernels + contents.folded_calls, kLaunches - 1);
  EXPECT_EQ(contents.untimed, 1);
  EXPECT_EQ(contents.scopes[1].site, 42);
  EXPECT_EQ(contents.gpu_ns_by_scope, (std::map<uint32_t, uint64_t>{{1, gpu_ns}}));
}

TEST_F(Recording, TheMeanOfManyMergedDeviceSamplesDoesNotDrift) {
  constexpr size_t kSmActive = 1, kDramTraffic = 7;
  start();
  TrackContext context(TickSource{}, options, 0);
  context.detail = Detail::kTotals;
  GpuTrack track(*recorder, context);

  GpuBatch batch;
  const uint64_t first_ns = kSecond;
  for (uint64_t i = 0; i < 25'000; ++i) {
    format::DeviceSample& sample = batch.device_samples.emplace_back(
        format::DeviceSample{.begin_ns = first_ns + 10 * i, .end_ns = first_ns + 10 * (i + 1)});
    sample.values[kSmActive] = i < 400 ? 1'000'000 : 0;
    sample.values[kDramTraffic] = 3;
  }
  track.take(batch, SIZE_MAX, {});
  format::ChunkPacker packer;
  uint32_t sequence = 0;
  std::string chunk;
  track.seal(packer, sequence, chunk);
  finish();
  const Contents contents = read_chunks(chunk);
  ASSERT_EQ(contents.device_samples.size(), 1);
  const format::DeviceSample& merged = contents.device_samples[0];
  EXPECT_EQ(merged.samples, 25'000);
  EXPECT_EQ(merged.end_ns - merged.begin_ns, 250'000);
  EXPECT_EQ(merged.values[kSmActive], 400 * 1'000'000 / 25'000);
  EXPECT_EQ(merged.values[kDramTraffic], 75'000);
}

}  // namespace
}  // namespace hpcprof
