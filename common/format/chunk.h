// The framing of a record file. docs/reference/format.md describes it in full.
//
//   file     FileHeader, chunk, chunk, ...
//   chunk    ChunkHeader, then zstd frames that hold [fields][times]
//   record   fields: tag, length, values      times: none, a tick, or a begin and a duration
//
// One process appends to one file and never goes back, so a killed process leaves whole chunks and
// at most one torn one. Each chunk decodes alone. Times are kept apart from the other fields
// because they are noise, and what is left repeats so exactly that it compresses to almost nothing.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct ZSTD_CCtx_s;

namespace hpcprof::format {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kFileExtension = ".hpcprof";
constexpr uint32_t kVersion = 1;

// The most that a chunk may hold, packed or unpacked.
constexpr uint32_t kMaxChunkBytes = 16 << 20;

struct FileHeader {
  std::array<char, 8> magic = {'H', 'P', 'C', 'P', 'R', 'O', 'F', '\n'};
  uint32_t version = kVersion;
  uint32_t inverted_version = ~kVersion;  // Tells a newer version from a damaged one.
};
static_assert(sizeof(FileHeader) == 16);

enum class ChunkKind : uint32_t {
  kDefinitions = 1,  // What events refer to by number, and facts about the process.
  kEvents = 2,       // What one thread did.
  kStatus = 3,       // The state of the process at a flush. It follows that flush's events.
};

constexpr std::array<char, 4> kChunkMagic = {'\xc4', 'H', 'N', 'K'};

struct ChunkHeader {
  std::array<char, 4> magic = kChunkMagic;
  ChunkKind kind{};
  uint32_t sequence = 0;  // Counts the file's chunks from 0, so that a missing one shows.
  uint32_t thread = 0;    // Of an events chunk; otherwise 0.
  uint64_t first_ns = 0;  // Bounds on the times of what the chunk records.
  uint64_t last_ns = 0;
  uint32_t packed_bytes = 0;  // What follows this header.
  uint32_t field_bytes = 0;
  uint32_t time_bytes = 0;
  uint32_t checksum = 0;  // Of the bytes above. Each zstd frame carries its own.
};
static_assert(sizeof(ChunkHeader) == 48);

// Whether the magic and checksum are right and the sizes are within kMaxChunkBytes.
bool is_intact(const ChunkHeader& header);

// The two unpacked streams of a chunk.
struct Payload {
  std::string_view fields;
  std::string_view times;
};

class ChunkPacker {
 public:
  ChunkPacker();

  // Appends a chunk to `out`, filling in the header's sizes and checksum. False without memory.
  bool pack(ChunkHeader header, Payload payload, std::string& out);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
  std::string packed_;
};

class ChunkUnpacker {
 public:
  // False if `packed` is damaged. `header` must be intact; `payload` lasts until the next call.
  bool unpack(const ChunkHeader& header, std::string_view packed, Payload& payload);

 private:
  std::string buffer_;
};

template <class Header>
std::string_view bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

}  // namespace hpcprof::format
