// Packs up to 64 records of a fixed size as columns of 32-bit words.
//
//   count   1 byte
//   first   the first record
//   widths  a byte for each column: 0 if it is the same in all records, or else 1, 2 or 4
//   columns each record's signed difference from the one before, in that many bytes
//   size    2 bytes, of the whole block, so that blocks can be read backwards
//
// Most columns are constant or nearly so, and a record of 80 bytes packs to about 7.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace hpcprof::report {

template <class Record>
class ColumnBlock {
 public:
  static constexpr size_t kMaxRecords = 64;

  static void pack(std::span<const Record> records, std::string& out) {
    const Words changed = changed_bits(records);
    // A column may write up to 7 values too many, which the next one covers.
    std::array<char, kHeaderBytes + kMaxRecords * sizeof(Record) + sizeof(Size)> block;
    block[0] = static_cast<char>(records.size());
    std::memcpy(&block[1], records.data(), sizeof(Record));
    char* at = &block[kHeaderBytes];
    for (size_t column = 0; column < kColumns; ++column) {
      const size_t width = changed[column] != 0 ? pack_column(records, column, at) : 0;
      block[1 + sizeof(Record) + column] = static_cast<char>(width);
      at += width * records.size();
    }
    const auto size = static_cast<Size>(at + sizeof(Size) - block.data());
    std::memcpy(at, &size, sizeof size);
    out.append(block.data(), size);
  }

  // Returns where the block ends.
  static const char* unpack(const char* block, std::vector<Record>& records) {
    records.resize(static_cast<size_t>(block[0]));
    const Groups first = groups_of(block + 1);
#pragma GCC unroll 4
    for (Record& record : records) store(first, &record);
    const char* at = block + kHeaderBytes;
    for (size_t column = 0; column < kColumns; ++column) {
      const char width = block[1 + sizeof(Record) + column];
      if (width == 0) continue;
      if (width == 1) at = unpack_column<int8_t>(at, column, records);
      if (width == 2) at = unpack_column<int16_t>(at, column, records);
      if (width == 4) at = unpack_column<int32_t>(at, column, records);
    }
    return at + sizeof(Size);
  }

  static const char* begin_of_block(const char* end) {
    Size size = 0;
    std::memcpy(&size, end - sizeof size, sizeof size);
    return end - size;
  }

 private:
  static_assert(std::has_unique_object_representations_v<Record> && sizeof(Record) % 4 == 0);

  using Size = uint16_t;
  static constexpr size_t kColumns = sizeof(Record) / 4;
  static constexpr size_t kHeaderBytes = 1 + sizeof(Record) + kColumns;
  using Words = std::array<uint32_t, kColumns>;

  using FourWords [[gnu::vector_size(16)]] = uint32_t;
  using EightWords [[gnu::vector_size(32)]] = uint32_t;
  using EightHalves [[gnu::vector_size(16)]] = uint16_t;
  using EightBytes [[gnu::vector_size(8)]] = uint8_t;

  // A record is handled as groups of four columns. The last group may overlap the one before.
  static constexpr size_t kGroups = (kColumns + 3) / 4;
  struct Groups {
    FourWords words[kGroups];
  };

  static constexpr size_t offset_of(size_t group) { return 4 * std::min(4 * group, kColumns - 4); }

  [[gnu::always_inline]] static FourWords load(const void* at) {
    FourWords words;
    std::memcpy(&words, at, sizeof words);
    return words;
  }

  [[gnu::always_inline]] static Groups groups_of(const void* record) {
    Groups groups;
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroups; ++i)
      groups.words[i] = load(static_cast<const char*>(record) + offset_of(i));
    return groups;
  }

  [[gnu::always_inline]] static void store(const Groups& groups, void* record) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroups; ++i)
      std::memcpy(static_cast<char*>(record) + offset_of(i), &groups.words[i], sizeof(FourWords));
  }

  // By column, the bits in which some record differs from the first.
  static Words changed_bits(std::span<const Record> records) {
    const Groups first = groups_of(records.data());
    Groups bits{};
#pragma GCC unroll 2
    for (const Record& record : records) {
      const Groups own = groups_of(&record);
#pragma GCC unroll 8
      for (size_t i = 0; i < kGroups; ++i) bits.words[i] |= own.words[i] ^ first.words[i];
    }
    Words changed;
    store(bits, changed.data());
    return changed;
  }

  // Returns its width.
  static size_t pack_column(std::span<const Record> records, size_t column, char* out) {
    // The first word and the last are repeated, so that the differences around the others are 0.
    std::array<uint32_t, 1 + kMaxRecords + 8> words;
    uint32_t* next = words.data();
    *next++ = word_of(records.front(), column);
#pragma GCC unroll 8
    for (const Record& record : records) *next++ = word_of(record, column);
    std::fill_n(next, 8, word_of(records.back(), column));
    std::array<uint32_t, kMaxRecords> differences;
    FourWords bits{};
    const size_t count = (records.size() + 7) / 8 * 8;
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += 4) {
      const FourWords difference = load(&words[i + 1]) - load(&words[i]);
      std::memcpy(&differences[i], &difference, sizeof difference);
      // The highest bit that this sets is the sign bit of the narrowest type that holds it.
      bits |= difference ^ (difference + difference);
    }
    const uint32_t all = bits[0] | bits[1] | bits[2] | bits[3];
    if (all > UINT16_MAX) return std::memcpy(out, differences.data(), 4 * records.size()), 4;
    for (size_t i = 0; i < count; i += 8) {
      EightWords wide;
      std::memcpy(&wide, &differences[i], sizeof wide);
      const auto halves = __builtin_convertvector(wide, EightHalves);
      if (all > UINT8_MAX) {
        std::memcpy(out + 2 * i, &halves, sizeof halves);
      } else {
        const auto bytes = __builtin_convertvector(halves, EightBytes);
        std::memcpy(out + i, &bytes, sizeof bytes);
      }
    }
    return all > UINT8_MAX ? 2 : 1;
  }

  [[gnu::always_inline]] static uint32_t word_of(const Record& record, size_t column) {
    uint32_t word = 0;
    std::memcpy(&word, reinterpret_cast<const char*>(&record) + 4 * column, sizeof word);
    return word;
  }

  template <class Difference>
  static const char* unpack_column(const char* at, size_t column, std::span<Record> records) {
    uint32_t word = word_of(records[0], column);
#pragma GCC unroll 8
    for (Record& record : records) {
      Difference difference = 0;
      std::memcpy(&difference, at, sizeof difference);
      at += sizeof difference;
      word += static_cast<uint32_t>(int32_t{difference});
      std::memcpy(reinterpret_cast<char*>(&record) + 4 * column, &word, sizeof word);
    }
    return at;
  }
};

}  // namespace hpcprof::report
