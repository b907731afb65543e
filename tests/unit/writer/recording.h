// A real Recorder whose file is in memory, and what that file adds up to.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <set>
#include <thread>

#include "common/format/decoder.h"
#include "writer/recorder.h"

namespace hpcprof {

struct MemoryFile {
  std::string bytes;
  std::vector<std::string> lines;
  size_t most_bytes = SIZE_MAX;
  std::mutex stall;  // Writes wait for it.
};

class MemorySink : public Sink {
 public:
  explicit MemorySink(MemoryFile& file) : file_(file) {}

  std::string append(std::string_view bytes) override {
    const std::lock_guard lock(file_.stall);
    const size_t room = file_.most_bytes - file_.bytes.size();
    file_.bytes += bytes.substr(0, room);
    return bytes.size() > room ? "full" : "";
  }
  void say(std::string_view /*topic*/, std::string_view text) override {
    file_.lines.emplace_back(text);
  }
  void remove() override { file_.bytes.clear(); }

 private:
  MemoryFile& file_;
};

struct Contents {
  uint64_t listed_calls = 0, folded_calls = 0, bytes_sent = 0, samples = 0, gaps = 0;
  uint64_t listed_kernels = 0, listed_ranges = 0, untimed = 0;
  uint64_t listed_sends = 0, counted_messages = 0;
  std::vector<uint64_t> window_edges;
  std::map<uint32_t, uint64_t> gpu_ns_by_scope;
  std::map<uint32_t, format::Scope> scopes;
  std::map<LossKind, uint64_t> losses;
  std::vector<format::OpenCall> open_calls;
  std::vector<format::DeviceSample> device_samples;
  std::set<uint32_t> threads;
  format::State state{};

  void operator()(const format::Call& /*call*/) { ++listed_calls; }
  void operator()(const format::Range& /*range*/) { ++listed_ranges; }
  void operator()(const format::Send& send) {
    ++listed_sends;
    bytes_sent += send.bytes;
  }
  void operator()(const format::FoldedMessages& folded) { counted_messages += folded.count; }
  void operator()(const format::Window& edge) { window_edges.push_back(edge.time_ns); }
  void operator()(const format::Gap& /*gap*/) { ++gaps; }
  void operator()(const format::Sample& /*sample*/) { ++samples; }
  void operator()(const format::SampleTotal& total) { samples += total.samples; }
  void operator()(const format::Untimed& total) { untimed += total.count; }
  void operator()(const format::Scope& scope) { scopes[scope.id] = scope; }
  void operator()(const format::ScopeTotal& total) { gpu_ns_by_scope[total.scope] += total.gpu_ns; }
  void operator()(const format::Loss& loss) {
    losses[static_cast<LossKind>(loss.kind)] = loss.count;
  }
  void operator()(const format::OpenCall& call) { open_calls.push_back(call); }
  void operator()(const format::DeviceSample& sample) { device_samples.push_back(sample); }
  void operator()(const format::ThreadTime& time) { threads.insert(time.thread); }
  void operator()(const format::Kernel& kernel) {
    ++listed_kernels;
    gpu_ns_by_scope[kernel.scope] += kernel.end_ns - kernel.begin_ns;
  }
  void operator()(const format::Summary& summary) {
    folded_calls += summary.calls;
    bytes_sent += summary.bytes_sent;
  }
  void operator()(const format::Status& status) {
    state = status.state;
    open_calls.clear();
  }
  void operator()(const auto& /*other*/) {}
};

// Up to the last whole chunk.
inline Contents read_chunks(std::string_view rest) {
  Contents contents;
  format::ChunkUnpacker unpacker;
  format::ChunkHeader header;
  for (uint32_t sequence = 0; rest.size() >= sizeof header; ++sequence) {
    std::memcpy(&header, rest.data(), sizeof header);
    rest.remove_prefix(sizeof header);
    if (rest.size() < header.packed_bytes) break;
    format::Payload payload;
    EXPECT_TRUE(is_intact(header) && header.sequence == sequence &&
                unpacker.unpack(header, rest.substr(0, header.packed_bytes), payload) &&
                format::Decoder(payload).for_each(contents));
    rest.remove_prefix(header.packed_bytes);
  }
  return contents;
}

// Past --max-size, stretches begin by the wall clock. So a test that needs one to be on or off
// drives a track itself.
class Recording : public testing::Test {
 protected:
  void start() {
    recorder = std::make_unique<Recorder>(options, format::Process{},
                                          std::make_unique<MemorySink>(file), pthread_create);
    ASSERT_EQ(recorder->start(), 0);
    site = recorder->site(Source::kMpi, "MPI_Send", 0);
    log = &attach();
  }

  ThreadLog& attach() {
    return *recorder->attach([](ThreadLog& /*log*/) {});
  }

  // Sizes that vary make a file that does not compress to nothing. Returns the bytes sent.
  uint64_t send(ThreadLog& to, uint64_t calls) const {
    uint64_t total = 0;
    for (uint64_t i = 0; i < calls; ++i) {
      const uint64_t bytes = hash_combine(i, 1) >> 24;
      to.push(CallEntry{to.now(), to.now(), site, false});
      to.push(
          format::Send{.id = i, .bytes = bytes, .tag = static_cast<int32_t>(hash_combine(i, 2))});
      to.commit();
      total += bytes;
    }
    return total;
  }

  Contents finish(format::State state = format::State::kExit) {
    recorder->finish(state, 0);
    recorder.reset();
    return read_chunks(std::string_view(file.bytes).substr(sizeof(format::FileHeader)));
  }

  Options options = default_options();
  MemoryFile file;
  std::unique_ptr<Recorder> recorder;
  ThreadLog* log = nullptr;
  uint32_t site = 0;
};

}  // namespace hpcprof
