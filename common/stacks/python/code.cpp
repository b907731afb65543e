#include "common/stacks/python/code.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "common/base/arch/system_call.h"
#include "common/base/hash.h"
#include "common/base/large_table.h"
#include "common/stacks/python/functions.h"

namespace hpcprof::stacks::python {
namespace {

static_assert(std::ranges::all_of(kLayouts, [](const Layout& layout) {
  return layout.code_size <= CodeHeads::kLongest && layout.code_size % sizeof(uint64_t) == 0;
}));

constexpr uint64_t kMaxCharacters = 512;
constexpr uint64_t kLongestLineTable = 4 << 20;

// Python reuses a freed code object's address at once, so lines are cached by what the object says.
// An entry is 24 bits of the key, then the function and the line.
constexpr int kCacheBits = 14, kCachedBits = 16 + kLineBits;
HPCPROF_LARGE_TABLE std::atomic<uint64_t> line_cache[1 << kCacheBits];

// The characters of a str, or the bytes of a bytes.
struct Items {
  uint64_t address = 0, count = 0, width = 1;
};

// A long one keeps its end, where a path has the file's name.
Items characters_of(const Layout& layout, Memory& memory, uint64_t text) {
  const uint64_t length = read_field(memory, text + kObjectSize);
  const auto state = read_field<uint32_t>(memory, text + kTextState);
  const uint64_t width = state >> kTextKindShift & 7;
  if (width != 1 && width != 2 && width != 4) return {};
  const uint64_t data = (state & kTextIsCompact) == 0
                            ? read_field(memory, text + layout.unicode_data)
                        : (state & kTextIsAscii) != 0 ? text + layout.ascii_data
                                                      : text + layout.unicode_data;
  const uint64_t count = std::min(length, kMaxCharacters);
  return {data + (length - count) * width, count, width};
}

uint64_t hash_items(uint64_t hash, Memory& memory, Items items) {
  constexpr uint64_t kOdd = 0xd6e8feb86659fd93;
  for (uint64_t at = 0; at < items.count * items.width; at += sizeof at) {
    hash = std::rotl(hash * kOdd, 29) ^ read_field(memory, (items.address + at) & -sizeof at);
  }
  return hash_combine(hash, items.count);
}

class Utf8 {
 public:
  Utf8(Memory& memory, Items characters) {
    const uint64_t mask = (uint64_t{1} << 8 * characters.width) - 1;
    for (uint64_t i = 0; i < characters.count; ++i) {
      add(read_field(memory, characters.address + i * characters.width) & mask);
    }
  }

  std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  void add(uint64_t point) {
    const bool is_escaped_byte =
        point >= 0xdc80 && point <= 0xdcff;  // Of a path that is not UTF-8.
    if (point < 0x80 || is_escaped_byte) return put(point);
    int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    put(0xff80U >> more | point >> 6 * more);
    while (more-- > 0) put(0x80 | (point >> 6 * more & 0x3f));
  }
  void put(uint64_t byte) { bytes_[size_++] = static_cast<char>(byte); }

  std::array<char, 4 * kMaxCharacters> bytes_;
  size_t size_ = 0;
};

// A code object's table of lines. An instruction that has no line, as some jumps do, gets that of
// the one before.
class LineTable {
 public:
  LineTable(Memory& memory, Items table)
      : memory_(memory), at_(table.address), end_(table.address + table.count) {}

  int64_t line_of(const Layout& layout, uint64_t instruction, int64_t first_line) {
    if (layout.minor_version == 9) return in_steps(instruction, first_line);
    return layout.minor_version == 10 ? in_spans(instruction, first_line)
                                      : in_locations(instruction, first_line);
  }

 private:
  // Pairs of bytes: after so many bytes of code, the line changes by so much.
  int64_t in_steps(uint64_t instruction, int64_t line) {
    for (uint64_t passed = 0; at_ < end_; line += static_cast<int8_t>(next())) {
      passed += next();
      if (passed > instruction * kInstructionBytes) break;
    }
    return line;
  }

  // Pairs of bytes: for the next so many bytes of code, the line has changed by so much.
  int64_t in_spans(uint64_t instruction, int64_t line) {
    constexpr int8_t kNoLine = -128;
    for (uint64_t covered = 0; covered <= instruction * kInstructionBytes && at_ < end_;) {
      covered += next();
      if (const auto change = static_cast<int8_t>(next()); change != kNoLine) line += change;
    }
    return line;
  }

  // An entry begins with the byte 1kkkknnn, and no other byte has the top bit. It covers n + 1
  // instructions, and its kind k says how the line changes.
  int64_t in_locations(uint64_t instruction, int64_t line) {
    constexpr uint32_t kOneLine = 10, kNoColumns = 13, kLong = 14;
    for (uint64_t covered = 0; covered <= instruction && at_ < end_;) {
      const uint32_t byte = next(), kind = byte >> 3 & 15;
      if (byte < 0x80) continue;
      covered += (byte & 7) + 1;
      if (kind == kNoColumns || kind == kLong) line += next_signed();
      if (kind >= kOneLine && kind < kNoColumns) line += kind - kOneLine;
    }
    return line;
  }

  uint32_t next() { return at_ < end_ ? read_field<uint8_t>(memory_, at_++) : 0; }

  // Six bits a byte, lowest first, with the sign in the lowest bit of all.
  int64_t next_signed() {
    int64_t value = 0;
    for (uint32_t shift = 0, byte = 64; (byte & 64) != 0 && shift <= 30; shift += 6) {
      byte = next();
      value |= int64_t{byte & 63} << shift;
    }
    return (value & 1) != 0 ? -(value >> 1) : value >> 1;
  }

  Memory& memory_;
  uint64_t at_;
  const uint64_t end_;
};

struct Code {
  Items name, file, line_table;
  uint32_t first_line;
};

[[gnu::noinline]] uint64_t look_up_line(const Layout& layout, Memory& memory, const Code& code,
                                        uint64_t instruction) {
  const Utf8 name(memory, code.name), file(memory, code.file);
  const uint32_t function = intern({name.text(), file.text(), code.first_line});
  const int64_t line =
      LineTable(memory, code.line_table).line_of(layout, instruction, code.first_line);
  const bool is_known = function != 0 && line > 0 && line < 1 << kLineBits;
  return uint64_t{function} << kLineBits | (is_known ? static_cast<uint64_t>(line) : 0);
}

// Counted from the code's first. Nothing if the frame is not yet running that code.
std::optional<uint64_t> instruction_of(const Layout& layout, Position position, auto field) {
  if (layout.has_frame_objects()) {
    const auto last =
        static_cast<uint64_t>(std::max(static_cast<int32_t>(position.instruction), 0));
    return layout.minor_version == 9 ? last / kInstructionBytes : last;
  }
  const uint64_t index =
      (position.instruction - position.code - layout.code_size) / kInstructionBytes;
  const auto first_traceable = static_cast<uint32_t>(field(layout.code_first_traceable));
  if (index >= field(kObjectSize) || (index < first_traceable && !position.is_generator)) {
    return std::nullopt;
  }
  return index;
}

}  // namespace

// The kernel pins the page of each remote part, which costs far more than to copy a local part. So
// the scattered objects are the local side of a write, which stops at the first that cannot be
// read.
void CodeHeads::fetch(std::span<const Position> positions) {
  std::array<iovec, kBatch> from;
  for (size_t i = 0; i < positions.size(); ++i) {
    from[i] = {reinterpret_cast<void*>(positions[i].code), size_};
  }
  for (size_t done = 0; done < positions.size(); ++done) {
    const size_t left = positions.size() - done;
    const iovec to{&bytes_[done * size_], left * size_};
    const int64_t bytes = arch::system_call(SYS_process_vm_writev, arch::thread_id(),
                                            reinterpret_cast<uint64_t>(&from[done]), left,
                                            reinterpret_cast<uint64_t>(&to), 1);
    done += static_cast<size_t>(std::max<int64_t>(bytes, 0)) / size_;
    if (done < positions.size()) std::fill_n(&bytes_[done * size_], size_, 0);
  }
}

std::optional<CodeAddress> line_at(const Interpreter& python, const void* head, Position position,
                                   bool may_be_freed) {
  const Layout& layout = python.layout;
  Memory direct = Memory::trusting();
  const auto field = [&](uint16_t offset) {
    return read_field(direct, reinterpret_cast<uint64_t>(head) + offset);
  };
  // A freed object has 0 or an address for its count. A live one keeps its parts alive.
  if (field(kObjectType) != python.code_type ||
      (field(kReferences) & ~kCountFlags) - 1 >= UINT32_MAX) {
    return std::nullopt;
  }
  const std::optional<uint64_t> running = instruction_of(layout, position, field);
  if (!running) return std::nullopt;
  const uint64_t instruction = *running;

  const auto first_line = static_cast<uint32_t>(field(layout.code_first_line));
  const uint64_t name = field(layout.code_name), file = field(layout.code_file);
  const uint64_t table = field(layout.code_line_table);
  Memory memory = may_be_freed ? Memory({}, 0) : Memory::trusting();
  Code code{{}, {}, {}, first_line};
  code.name = characters_of(layout, memory, name);
  uint64_t key = hash_items(hash_combine(table + first_line, instruction), memory, code.name);
  code.file = characters_of(layout, memory, file);
  key = hash_items(key, memory, code.file);
  code.line_table = {table + kBytesData, read_field(memory, table + kObjectSize)};
  if (code.name.count == 0 || code.line_table.count > kLongestLineTable) return std::nullopt;
  key = hash_items(key + code.line_table.count, memory,
                   {code.line_table.address, std::min<uint64_t>(code.line_table.count, 64)});

  std::atomic<uint64_t>& slot = line_cache[key % std::size(line_cache)];
  const uint64_t tag = key >> kCachedBits | 1;
  uint64_t entry = slot.load(std::memory_order_acquire);
  if (entry >> kCachedBits != tag) {
    entry = tag << kCachedBits | look_up_line(layout, memory, code, instruction);
    // Parts that were freed after the key was made would leave a wrong line under it.
    if (!may_be_freed) slot.store(entry, std::memory_order_release);
  }
  return code_address(kModule, entry ^ tag << kCachedBits);
}

}  // namespace hpcprof::stacks::python
