// Made-up programs whose loops are known.
#pragma once

#include <functional>
#include <set>

#include "tests/unit/report/recording.h"

namespace hpcprof::report::steps_test {

using namespace format;

// Writes the file of a rank as it runs. Times are microseconds, and each millisecond has a sample.
// Its frames are Python's, which need no binary for their names and lines.
class Program {
 public:
  explicit Program(int32_t rank = 0, int32_t size = 1) : Program(rank_of(rank, size)) {}
  explicit Program(Recording start) : recording_(std::move(start)) {
    recording_.define(Window{0, true});
    call("MPI_Init", 1, 1000).work("set_up", 2, 9000);
  }

  // Each takes the line of the current function at which it happens.
  Program& in(const std::string& function, uint32_t line, const std::function<void()>& body) {
    const auto outer = std::pair(caller_, function_);
    caller_ = frame_at(line);
    function_ = function_id(function);
    body();
    std::tie(caller_, function_) = outer;
    return *this;
  }

  Program& work(const std::string& function, uint32_t line, uint64_t us) {
    return in(function, line, [&] {
      for (uint64_t tick = now_us_ / 1000 + 1; tick * 1000 <= now_us_ + us; ++tick)
        encoder_.add(format::Sample{tick * 1'000'000 - 1, frame_at(1), 1});
      now_us_ += us;
    });
  }

  // As when the thread waits for a core.
  Program& pause(uint64_t us) { return now_us_ += us, *this; }

  Program& call(const std::string& name, uint32_t line, uint64_t us = 10) {
    const uint32_t site = id_of({name, address_of(line)}, [&](uint32_t id) {
      recording_.define(Site{id, "mpi", name, kPythonModule, address_of(line)});
    });
    const uint64_t begin_ns = now_us_ * 1000, end_ns = (now_us_ += us) * 1000;
    phase_ += 0x9e3779b9;
    if (walked_.insert(site).second || phase_ <= UINT32_MAX / calls_a_walk) {
      const uint32_t frame = frame_at(line);
      const uint32_t path = id_of({"path " + name, frame}, [&](uint32_t id) {
        recording_.define(Path{id, site, frame});
      });
      encoder_.add(PathTotal{begin_ns, end_ns, path, true, 1, end_ns - begin_ns});
    }
    encoder_.add(Call{begin_ns, end_ns, site});
    if (++calls_ % 100 == 0) flush();
    return *this;
  }

  Program& range(const std::string& name, const std::function<void()>& body) {
    const uint64_t begin_ns = now_us_ * 1000;
    body();
    encoder_.add(Range{begin_ns, now_us_ * 1000, id_of({name, 0}, [&](uint32_t id) {
                         recording_.define(Site{id, "nvtx", name, 0, 0, SiteKind::kPushPop});
                       })});
    return *this;
  }

  Program& unlisted(const std::string& name, uint32_t line) {
    const uint32_t site = ids_.at({name, address_of(line)});
    encoder_.add(Summary{now_us_ * 1000, now_us_ * 1000 + 1, site, false, 1, 1, 1, 1, 0, 0});
    return *this;
  }

  // As between two stretches of a file near --max-size.
  Program& gap(uint64_t us) {
    recording_.define(Listing{now_us_ * 1000, false}, Listing{(now_us_ + us) * 1000, true});
    return pause(us);
  }

  Recording end() {
    call("MPI_Finalize", 999).flush();
    return recording_.status(exit_at(now_us_ * 1000));
  }
  Recording killed() { return flush(), recording_.status(running_at(now_us_ * 1000)); }

  uint32_t calls_a_walk = 1;

 private:
  uint32_t id_of(const std::pair<std::string, uint64_t>& key,
                 const std::function<void(uint32_t)>& define) {
    const auto [entry, is_new] = ids_.try_emplace(key, 100 + ids_.size());
    if (is_new) define(entry->second);
    return entry->second;
  }
  uint32_t function_id(const std::string& name) {
    return id_of({name, 1}, [&](uint32_t id) {
      recording_.define(PythonFunction{id, name, "app.py", id});
    });
  }
  uint64_t address_of(uint32_t line) {
    return uint64_t{function_ != 0 ? function_ : function_id("main")} << kPythonLineBits | line;
  }
  uint32_t frame_at(uint32_t line) {
    const uint64_t address = address_of(line);
    return id_of({std::to_string(caller_), address}, [&](uint32_t id) {
      recording_.define(Frame{id, id - caller_, kPythonModule, address});
    });
  }
  void flush() {
    recording_.chunk({.kind = ChunkKind::kEvents,
                      .thread = 1,
                      .first_ns = std::exchange(flushed_us_, now_us_) * 1000,
                      .last_ns = now_us_ * 1000},
                     encoder_.payload());
    encoder_ = {};
  }

  Recording recording_;
  Encoder encoder_;
  std::map<std::pair<std::string, uint64_t>, uint32_t> ids_;
  std::set<uint32_t> walked_;
  uint32_t caller_ = kCompleteRoot, function_ = 0, phase_ = 0;
  uint64_t now_us_ = 0, flushed_us_ = 0, calls_ = 0;
};

using Step = std::function<void(Program&, int)>;

inline Program looped(int steps, const Step& step, Program program = Program()) {
  for (int i = 0; i < steps; ++i) step(program, i);
  return program;
}

inline void plain(Program& p, int /*step*/) {
  p.work("force", 10, 1900).call("MPI_Allreduce", 11, 100);
}

}  // namespace hpcprof::report::steps_test
