// What a file near --max-size keeps of threads that end, and of windows that never stop coming.
#include <gmock/gmock.h>

#include "tests/unit/writer/recording.h"
#include "writer/tracks/merged_threads.h"
#include "writer/window_edges.h"

namespace hpcprof::max_size_test {

using testing::ElementsAre;

// Whether or not a stretch has begun by then.
TEST_F(Recording, AThreadThatEndsInAGapCountsItsMessages) {
  constexpr uint64_t kMessages = 50'000;
  options.max_size = 256 << 10;
  start();
  ThreadLog& other = attach();
  send(other, kMessages);
  other.end();
  const Contents contents = finish();
  EXPECT_GT(contents.counted_messages, 0);
  EXPECT_EQ(contents.listed_sends + contents.counted_messages, kMessages);
}

// Their keys do not compress, so that all would take many times the limit.
TEST_F(Recording, ABurstOfCommunicatorsStaysWithinMaxSize) {
  options.max_size = 64 << 10;
  start();
  for (uint32_t id = 1; id <= 50'000; ++id)
    recorder->define(format::Communicator{id, hash_combine(id, 1), {0, 1}});
  finish();
  EXPECT_LE(file.bytes.size(), options.max_size);
}

class MergedOperations : public Recording {
 protected:
  void SetUp() override { start(); }
  void TearDown() override { finish(); }

  // A thread that makes one call for each operation, in a gap, and ends.
  void merge_thread(const auto&... operations) {
    const std::unique_ptr<ThreadLog> own(new ThreadLog(*recorder, TickSource{}, 7));
    ((own->push(CallEntry{own->now(), own->now(), site, false}), own->push(operations)), ...);
    own->commit();
    TrackContext context(TickSource{}, options, 0);
    context.detail = Detail::kTotals;
    Track track(*own, context);
    track.drain(SIZE_MAX / 2, {});
    ASSERT_TRUE(MergedThreads::can_take(track));
    merged_.take(track, {});
  }

  Contents resume() {
    merged_.resume(1000);
    format::ChunkPacker packer;
    uint32_t sequence = 0;
    std::string chunk;
    merged_.seal(packer, sequence, chunk);
    return read_chunks(chunk);
  }

 private:
  MergedThreads merged_{9};
};

TEST_F(MergedOperations, AreCountedOnceAcrossTheirThreads) {
  using namespace format;
  merge_thread(Send{1, 8, 1, 3, 7, false}, Send{2, 8, 1, 3, 7, true}, Send{3, 8, 1, 3, 7, true});
  merge_thread(Send{4, 8, 1, 3, 7, false}, Completion{2});
  const Contents first = resume();
  EXPECT_EQ(first.counted_messages, 3);
  EXPECT_EQ(first.listed_sends, 1);  // The one that is still open.
  merge_thread(Send{5, 8, 1, 3, 7, false});
  EXPECT_EQ(resume().counted_messages, 1);
}

// It is not known which message a wildcard took that was freed.
TEST_F(MergedOperations, AreNotCountedOnceOneThreadHasLostCount) {
  using namespace format;
  merge_thread(Post{1, 1, kAny, 7}, Completion{1, 0, 0, Outcome::kUnseen});
  merge_thread(Send{2, 8, 1, 3, 7, false});
  const Contents contents = resume();
  EXPECT_EQ(contents.gaps, 1);
  EXPECT_EQ(contents.counted_messages, 0);
}

// Windows open at 100, 200 and so on, and the Nth lasts N. There is room for so many edges.
std::vector<uint64_t> written_edges(uint64_t windows, uint64_t room) {
  Definitions definitions;
  WindowEdges edges(definitions);
  for (uint64_t n = 1; n <= windows; ++n) {
    edges.add({100 * n, true}, 2 * n - 1 <= room);
    edges.add({101 * n, false}, 2 * n <= room);
  }
  edges.flush();
  Contents contents;
  format::Decoder(definitions.fresh.payload()).for_each(contents);
  return contents.window_edges;
}

TEST(WindowEdges, ThatFindNoRoomKeepTheRecordedTimeAndTheLastWindow) {
  EXPECT_THAT(written_edges(3, 6), ElementsAre(100, 101, 200, 202, 300, 303));
  EXPECT_THAT(written_edges(2, 0), ElementsAre(100, 101, 200, 202));
  EXPECT_THAT(written_edges(10, 0), ElementsAre(100, 100 + 45, 1000, 1010));
  EXPECT_THAT(written_edges(10, 3), ElementsAre(100, 101, 200, 200 + 44, 1000, 1010));
}

// A thread sleeps through 1000 windows of 1 ms.
TEST(WindowEdges, InAGapLeaveOneTotalOfASleep) {
  TrackContext context(TickSource{}, Options{}, 0);
  context.detail = Detail::kTotals;
  EventChunk chunk;
  OffCpuTrack track(context, chunk);
  Look look{.time_ns = kSecond};
  track.restart(look);
  ++look.blocks;
  look.place = BlockedPlace{10, 1};
  track.advance(look);
  for (int window = 0; window < 1000; ++window) {
    track.stay(look.time_ns += kMillisecond, false);
    track.end_samples();
  }
  EXPECT_TRUE(chunk.empty() && track.has_news());
  track.settle();
  format::Encoder wanted;
  wanted.add(format::OffCpuTotal{format::RunState::kBlocked, 1, 10, 1'000'000, 1000});
  EXPECT_EQ(chunk.records.payload().fields, wanted.payload().fields);
}

TEST_F(Recording, EndlessWindowsStayWithinMaxSize) {
  constexpr uint64_t kWindows = 3000;
  options.capture = CaptureRange::kPcontrol;
  options.max_size = 16 << 10;
  start();
  for (uint64_t i = 0; i < kWindows; ++i) {
    recorder->set_capture(true);
    send(*log, 1);
    recorder->set_capture(false);
  }
  const Contents contents = finish();
  EXPECT_LE(file.bytes.size(), options.max_size);
  EXPECT_EQ(contents.listed_calls + contents.folded_calls, kWindows);
  EXPECT_TRUE(std::ranges::is_sorted(contents.window_edges));
}

}  // namespace hpcprof::max_size_test
