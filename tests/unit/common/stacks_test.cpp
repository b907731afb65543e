// The unwinder, beside two others: libdw's reading of the tables, and libgcc's walk.
#include <alloca.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <execinfo.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include "common/base/loaded_objects.h"
#include "common/stacks/memory.h"
#include "common/stacks/python/code.h"
#include "common/stacks/unwind_table.h"
#include "common/stacks/walk.h"

namespace hpcprof::stacks {
namespace {

std::vector<AddressRange> loaded_code() {
  std::vector<AddressRange> ranges;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* list) {
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
          const uint64_t low = object->dlpi_addr + segment.p_vaddr;
          static_cast<std::vector<AddressRange>*>(list)->push_back({low, low + segment.p_memsz});
        }
        return 0;
      },
      &ranges);
  return ranges;
}

void expect_same_row(const UnwindRow& ours, Dwarf_Frame* theirs) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  ASSERT_EQ(dwarf_frame_cfa(theirs, &operations, &count), 0);
  if (count == 1 && operations->atom == DW_OP_bregx) {
    ASSERT_EQ(ours.frame_top.kind, Whereabouts::Kind::kIsRegisterPlus);
    ASSERT_EQ(ours.frame_top.base_register, operations->number);
    ASSERT_EQ(ours.frame_top.offset, static_cast<int64_t>(operations->number2));
  } else {
    ASSERT_EQ(ours.frame_top.kind, Whereabouts::Kind::kIsExpression);
  }
  for (const int number : arch::kPreserved) {
    Dwarf_Op room[3];
    ASSERT_EQ(dwarf_frame_register(theirs, number, room, &operations, &count), 0);
    const bool is_saved = count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
                          operations[1].atom == DW_OP_plus_uconst;
    const Whereabouts& where = ours.registers[number];
    ASSERT_EQ(where.kind == Whereabouts::Kind::kSavedAtOffset && where.offset != 0, is_saved);
    ASSERT_TRUE(!is_saved || where.offset == static_cast<int64_t>(operations[1].number));
  }
}

TEST(UnwindTable, GivesTheRowsThatLibdwGives) {
  constexpr uint64_t kAddressesInLibrary = 5000;
  elf_version(EV_CURRENT);
  size_t compared = 0;
  for (const AddressRange code : loaded_code()) {
    const Mapping mapping = find_mapping(code.low).value();
    const int fd = open(std::string(mapping.module->path).c_str(), O_RDONLY);
    if (fd < 0) continue;  // The vDSO.
    Elf* const elf = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    Dwarf_CFI* const table = dwarf_getcfi_elf(elf);
    const uint64_t step = (code.high - code.low) / kAddressesInLibrary | 1;
    for (uint64_t pc = code.low; pc < code.high && !HasFailure(); pc += step) {
      SCOPED_TRACE(testing::Message() << mapping.module->path << " at " << pc - mapping.bias);
      Dwarf_Frame* theirs = nullptr;
      const bool is_covered = dwarf_cfi_addrframe(table, pc - mapping.bias, &theirs) == 0;
      const auto ours = find_unwind_row(mapping, pc);
      EXPECT_EQ(ours.has_value(), is_covered);
      if (ours && is_covered) expect_same_row(*ours, theirs);
      compared += is_covered ? 1 : 0;
      std::free(theirs);
    }
    dwarf_cfi_end(table);
    elf_end(elf);
    close(fd);
  }
  EXPECT_GT(compared, 2 * kAddressesInLibrary);
}

// Two walks of one stack. A signal handler fills them, so nothing is allocated.
struct TwoWalks {
  std::array<CodeAddress, 128> ours{};
  std::array<void*, 128> libgccs{};
  Walk walk{};
  size_t libgccs_depth = 0;
} two_walks;

[[gnu::noinline]] void walk_twice(uint64_t signal_return) {
  two_walks.libgccs_depth = backtrace(two_walks.libgccs.data(), two_walks.libgccs.size());
  arch::Registers registers{};
  arch::read_own_registers(registers);
  two_walks.walk = walk_stack(registers, current_stack(), signal_return, two_walks.ours);
}

// A stack that is aligned at run time and also grows has its top given by an expression.
[[gnu::noinline]] void descend(int levels, void (*at_bottom)()) {
  alignas(128) volatile char aligned[4096];
  auto* const more = static_cast<volatile char*>(alloca(16 * static_cast<size_t>(levels + 1)));
  aligned[0] = 0;
  more[0] = 0;
  levels > 0 ? descend(levels - 1, at_bottom) : at_bottom();
  aligned[0] = static_cast<char>(more[0] + aligned[0]);
}

void expect_same_walks() {
  const auto [ours, libgccs, walk, libgccs_depth] = std::exchange(two_walks, {});
  EXPECT_EQ(walk.end, Walk::End::kComplete);
  ASSERT_GT(walk.depth, 11);
  const size_t extra = libgccs_depth - walk.depth;
  ASSERT_LE(extra, 1);  // A sanitizer adds a frame of its own.
  // The first frame is the walker's, where the two stand at different calls.
  for (size_t i = 1; i < walk.depth; ++i) {
    const auto pc = reinterpret_cast<uint64_t>(libgccs.at(i + extra));
    const auto mapping = find_mapping(pc);
    const CodeAddress theirs = mapping ? mapping->name(pc) : code_address(0, pc);
    EXPECT_LE(theirs - ours.at(i), 1) << i;  // Ours are inside the calls.
  }
}

TEST(Walk, FindsTheCallersThatLibgccFinds) {
  const auto go = [] { descend(10, [] { walk_twice(0); }); };
  go();
  expect_same_walks();
  std::thread(go).join();
  expect_same_walks();
}

void walk_in_handler(int /*signal*/) {
  walk_twice(reinterpret_cast<uint64_t>(__builtin_return_address(0)));
}

TEST(Walk, PassesThroughASignalHandler) {
  const auto previous = std::signal(SIGUSR1, walk_in_handler);
  descend(10, [] { std::raise(SIGUSR1); });
  std::signal(SIGUSR1, previous);
  expect_same_walks();
}

TEST(LoadedObjects, AreFoundAsTheLoaderFindsThem) {
  uint64_t word = 0;
  if (!Memory({}, 0).read(reinterpret_cast<uint64_t>(&two_walks), word)) {
    GTEST_SKIP() << "process_vm_readv is refused";
  }
  for (const AddressRange code : loaded_code()) {
    for (const uint64_t address : {code.low, code.high - 1, code.low}) {
      const auto found = search_loaded_objects(address), expected = find_loaded_object(address);
      ASSERT_TRUE(found && expected);
      EXPECT_EQ(found->map, expected->map);
      EXPECT_EQ(found->unwind_table, expected->unwind_table);
    }
  }
  EXPECT_FALSE(search_loaded_objects(reinterpret_cast<uint64_t>(&word)));
}

TEST(PythonLines, AHeadThatCannotBeReadIsZerosAndSparesItsNeighbours) {
  constexpr size_t kPage = 64 << 10;
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(pages, MAP_FAILED);
  std::fill_n(pages, kPage, 'a');
  std::fill_n(pages + 1024, 1024, 'b');
  mprotect(pages + kPage, kPage, PROT_NONE);
  const auto low = reinterpret_cast<uint64_t>(pages);
  if (uint64_t word = 0; !Memory({}, 0).read(low, word))
    GTEST_SKIP() << "process_vm_readv is refused";
  // The third starts in the readable page and ends in the other.
  const python::Position positions[] = {{low + kPage}, {low}, {low + kPage - 16}, {low + 1024}};
  const python::Layout& layout = python::kLayouts[0];
  python::CodeHeads heads(layout);
  heads.fetch(positions);
  size_t at = 0;
  for (const char expected : {'\0', 'a', '\0', 'b'}) {
    EXPECT_EQ(std::string(static_cast<const char*>(heads[at++]), layout.code_size),
              std::string(layout.code_size, expected));
  }
  munmap(pages, 2 * kPage);
}

// The thread woke and freed the code object just after its head had been copied.
TEST(PythonLines, FreedPartsOfAnotherThreadsCodeDoNotFault) {
  void* const gone = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(gone, MAP_FAILED);
  for (const python::Layout& layout : python::kLayouts) {
    python::Interpreter interpreter{};
    interpreter.layout = layout;
    interpreter.code_type = 0x7000;
    std::array<uint64_t, python::CodeHeads::kLongest / 8> head{};
    head[python::kReferences / 8] = head[python::kObjectSize / 8] = 1;
    head[python::kObjectType / 8] = interpreter.code_type;
    for (const uint16_t part : {layout.code_name, layout.code_file, layout.code_line_table})
      head[part / 8] = reinterpret_cast<uint64_t>(gone);
    const python::Position first{0x8000, uint64_t{0x8000} + layout.code_size};
    EXPECT_EQ(python::line_at(interpreter, &head, first, true), std::nullopt);
  }
  munmap(gone, 4096);
}

}  // namespace
}  // namespace hpcprof::stacks
