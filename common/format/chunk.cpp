#include "common/format/chunk.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "common/base/hash.h"

namespace hpcprof::format {
namespace {

uint32_t checksum_of(const ChunkHeader& header) {
  const uint64_t hash = hash_bytes(bytes_of(header).substr(0, offsetof(ChunkHeader, checksum)));
  return static_cast<uint32_t>(hash ^ hash >> 32);
}

}  // namespace

bool is_intact(const ChunkHeader& header) {
  return header.magic == kChunkMagic && header.checksum == checksum_of(header) &&
         header.packed_bytes <= kMaxChunkBytes &&
         uint64_t{header.field_bytes} + header.time_bytes <= kMaxChunkBytes;
}

ChunkPacker::ChunkPacker() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) return;
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_literalCompressionMode, 1);  // Always Huffman.
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

bool ChunkPacker::pack(ChunkHeader header, Payload payload, std::string& out) {
  if (!context_) return false;
  const size_t start = out.size();
  out.append(sizeof header, '\0');
  // Times hardly repeat, so the search for repeats takes long steps through them.
  for (const auto& [stream, level] : {std::pair{payload.fields, 1}, {payload.times, -1000}}) {
    if (stream.empty()) continue;
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
    packed_.resize(std::max(packed_.size(), ZSTD_compressBound(stream.size())));
    const size_t size = ZSTD_compress2(context_.get(), packed_.data(), packed_.size(),
                                       stream.data(), stream.size());
    if (ZSTD_isError(size) != 0) {
      out.resize(start);
      return false;
    }
    out.append(packed_, 0, size);
  }
  header.packed_bytes = static_cast<uint32_t>(out.size() - start - sizeof header);
  header.field_bytes = static_cast<uint32_t>(payload.fields.size());
  header.time_bytes = static_cast<uint32_t>(payload.times.size());
  header.checksum = checksum_of(header);
  out.replace(start, sizeof header, bytes_of(header));
  return true;
}

bool ChunkUnpacker::unpack(const ChunkHeader& header, std::string_view packed, Payload& payload) {
  // Making one asks the processor for its features, which is slow in a virtual machine.
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const size_t size = size_t{header.field_bytes} + header.time_bytes;
  if (buffer_.size() < size) buffer_.resize(size);
  if (!context || ZSTD_decompressDCtx(context.get(), buffer_.data(), size, packed.data(),
                                      packed.size()) != size) {
    return false;
  }
  payload = {{buffer_.data(), header.field_bytes},
             {buffer_.data() + header.field_bytes, header.time_bytes}};
  return true;
}

}  // namespace hpcprof::format
