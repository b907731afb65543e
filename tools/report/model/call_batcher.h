// Makes batches of a chunk's calls. Times and ids are stored as differences, and the times apart,
// so a call that is made again has the same bytes again. Those are compared and not decoded.
#pragma once

#include <array>

#include "common/format/decoder.h"
#include "tools/report/model/call_batch.h"
#include "tools/report/model/operation_maker.h"

namespace hpcprof::report {

class CallBatcher {
 public:
  explicit CallBatcher(const Definitions& definitions)
      : definitions_(definitions), maker_(definitions) {}

  // Whether to try a batch at the decoder's next record, which must exist. After a batch with few
  // repeats, some calls are better decoded one by one.
  bool is_due(const format::Decoder& decoder) {
    if (decoder.rest().front() != kCallTag) return false;
    if (calls_to_pass_ == 0) return true;
    --calls_to_pass_;
    return false;
  }

  // Moves the decoder past the batch's calls, which may be none. The caller adds the thread and the
  // first indices.
  CallBatch& take(format::Decoder& decoder);

 private:
  static constexpr char kCallTag = format::Call::kType.tag();
  static constexpr size_t kMaxCalls = 1024;
  static constexpr uint8_t kNoPattern = UINT8_MAX;

  // How a pattern is stored.
  struct Encoding {
    std::string_view bytes;  // With one byte of the next record, which shows that it ends there.
    uint64_t id_step = 0;
    uint8_t next = kNoPattern;  // The pattern that followed it last.
  };

  uint8_t pattern_at(std::string_view rest);
  uint8_t add_pattern(std::string_view bytes);

  const Definitions& definitions_;
  const OperationMaker maker_;
  CallBatch batch_;
  std::vector<CallBatch::Call> calls_;
  std::vector<Encoding> encodings_;  // By pattern.
  std::array<uint8_t, 256> by_hash_{};
  size_t calls_to_pass_ = 0;
};

}  // namespace hpcprof::report
