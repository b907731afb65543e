// report_fuzz_seeds DIR [FILE [FILE]]: writes the fuzzer's first inputs into DIR, from one or two
// record files, or by default from a small run with a record of every kind.
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "base/hash.h"
#include "base/text.h"
#include "tests/report/fuzz_input.h"
#include "tests/report/recording.h"

int main(int argc, char** argv) {
  using namespace hpcprof;
  using namespace hpcprof::report;
  if (argc < 2 || argc > 4) {
    fputs("usage: report_fuzz_seeds DIR [FILE [FILE]]\n", stderr);
    return 2;
  }
  const Scratch scratch;
  std::vector<std::string> paths(argv + 2, argv + argc);
  if (paths.empty()) {
    paths = {scratch.write("0", busy_rank(0).bytes()), scratch.write("1", busy_rank(1).bytes())};
  }
  const std::filesystem::path directory = argv[1];
  std::error_code error;
  create_directories(directory, error);
  for (const std::string& seed : {as_fuzz_input(paths), '\0' + read_file(paths[0])}) {
    if (!(std::ofstream(directory / hex(hash_bytes(seed))) << seed << std::flush)) {
      perror(argv[1]);
      return 1;
    }
  }
  return 0;
}
