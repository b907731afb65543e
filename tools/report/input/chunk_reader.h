// Walks the chunks of one file, past any damage. Which chunks it finds depends on their headers
// alone, so that every pass over a file sees the same ones.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/format/chunk.h"
#include "common/format/decoder.h"
#include "tools/report/util/input_file.h"
#include "tools/report/util/numbers.h"

namespace hpcprof::report {

struct Damage {
  std::string error;           // From the system.
  uint32_t newer_version = 0;  // The file was refused for it.
  bool bad_header = false;
  bool torn = false;      // It does not end with a whole chunk.
  bool appended = false;  // Another record file follows it.
  uint64_t stray_bytes = 0;
  uint64_t missing_chunks = 0, repeated_chunks = 0, unreadable_chunks = 0;

  // One sentence for each thing that is wrong with the file at `path`.
  std::vector<std::string> describe(const std::string& path) const;

  // Why the file gave no chunk at all.
  std::string describe_empty(const std::string& path) const;

  void serialize(auto& archive) {
    archive(error, newer_version, bad_header, torn, appended, stray_bytes, missing_chunks,
            repeated_chunks, unreadable_chunks);
  }
};

class ChunkReader {
 public:
  // Bytes past `size` are ignored: the file may still be growing.
  explicit ChunkReader(const std::string& path, uint64_t size = kUnbounded, uint64_t start = 0);

  // Moves to the next chunk that has not been seen before. False at the end.
  bool next();
  const format::ChunkHeader& header() const { return header_; }

  // False if the chunk is damaged. `payload` lasts until the next call.
  bool unpack(format::Payload& payload);

  // Calls `visit` with each record of the chunk. False if some or all of them were unreadable.
  template <class Visitor>
  bool decode(Visitor&& visit) {
    return decode_with([&](format::Decoder& decoder) { return decoder.for_each(visit); });
  }

  // The same for a caller that moves the decoder itself. `read` returns false at a malformed
  // record.
  bool decode_with(const auto& read) {
    format::Payload payload;
    if (!unpack(payload)) return false;
    if (format::Decoder decoder(payload); read(decoder)) return true;
    ++damage_.unreadable_chunks;
    return false;
  }

  uint64_t size() const { return size_; }
  uint64_t offset() const { return payload_offset_; }
  const Damage& damage() const { return damage_; }

 private:
  void read_file_header();
  bool read_header(uint64_t offset);
  bool find_header();
  bool is_new(uint32_t sequence);

  InputFile file_;
  uint64_t size_, next_offset_ = 0, payload_offset_ = 0, next_sequence_ = 0;
  std::map<uint64_t, uint64_t> holes_;  // Sequence numbers not seen: each range's end and begin.
  format::ChunkHeader header_;
  format::ChunkUnpacker unpacker_;
  std::string buffer_;
  Damage damage_;
};

}  // namespace hpcprof::report
