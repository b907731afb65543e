// How a row of functions.def says which file a call works on, and how many bytes it moves.
#pragma once

#include <array>
#include <cstdint>

#include "common/format/os_records.h"

namespace hpcprof::osrt {

// An argument or a result, as it lies in its register. The top half of an int's is undefined.
using Word = uint64_t;
using Arguments = std::array<Word, 6>;

struct FilePlace {
  enum Kind : uint8_t {
    kNowhere,
    kDescriptorArgument,
    kStreamArgument,
    kDirectoryArgument,
    kStdin,
    kStdout,
    kDescriptorResult,
    kStreamResult,
    kMany,
  } kind = kNowhere;
  uint8_t position = 0;
  bool is_closed = false;  // By the call.
};

constexpr FilePlace descriptor(uint8_t at) { return {FilePlace::kDescriptorArgument, at}; }
constexpr FilePlace stream(uint8_t at) { return {FilePlace::kStreamArgument, at}; }
constexpr FilePlace closes(FilePlace place) { return {place.kind, place.position, true}; }
constexpr FilePlace kNoPlace, kDirectory{FilePlace::kDirectoryArgument},
    kStandardInput{FilePlace::kStdin}, kStandardOutput{FilePlace::kStdout},
    kNewDescriptor{FilePlace::kDescriptorResult}, kNewStream{FilePlace::kStreamResult},
    kReopenedStream = closes({FilePlace::kStreamResult, 2}), kManyDescriptors{FilePlace::kMany};

enum ByteCount : uint8_t {
  kNoBytes,
  kResult,
  kIntResult,
  kResultText,
  kText,  // The first argument.
  kTextAndNewline,
  kCharacter,
  kPushedBack,    // A character that will be read a second time.
  kAdvance,       // How far the stream's position moves.
  kUnknownBytes,  // It refills or empties a buffer that inlined code works on.
  kItems,
  kCopied,
  kUnlessPeeking,
};

struct ByteRule {
  constexpr ByteRule(ByteCount how, uint8_t at = 0) : count(how), position(at) {}

  ByteCount count;
  uint8_t position;
};

constexpr ByteRule items_of_size(uint8_t at) { return {kItems, at}; }
constexpr ByteRule copied_from(uint8_t at) { return {kCopied, at}; }
constexpr ByteRule unless_peeking(uint8_t flags_at) { return {kUnlessPeeking, flags_at}; }

// See paths.h.
enum PathUse : uint8_t {
  kNoPath,
  kPath,          // It opens its first argument.
  kPathAndFlags,  // As open does.
  kPathInBase,    // As openat does.
  kChangesDirectory,
};

struct Function {
  const char* name;
  format::FileEffect effect = format::FileEffect::kOther;
  FilePlace file = kNoPlace;
  ByteRule bytes = kNoBytes;
  PathUse path = kNoPath;
};

}  // namespace hpcprof::osrt
