// Threads that live inside the loader's, the unwinder's and the allocator's locks, beside one that
// forks. A sampler that takes any of those locks hangs here.
//
//   lock_storm PLUGIN

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "scenario.h"

BURNER(child_work)

namespace {

const char* plugin_path;

void load_and_unload() {
  void* plugin = dlopen(plugin_path, RTLD_NOW);
  CHECK(plugin != nullptr && dlclose(plugin) == 0);
}

void list_objects() {
  CHECK(dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 0; }, nullptr) == 0);
}

void take_backtrace() {
  void* frames[32];
  CHECK(backtrace(frames, 32) >= 3);
}

void throw_and_catch() {
  try {
    throw std::runtime_error("expected");
  } catch (const std::runtime_error& error) {
    CHECK(error.what()[0] == 'e');
  }
}

void allocate() {
  for (size_t size = 16; size <= 1 << 20; size *= 4) {
    const std::vector<char> block(size, 'x');
    CHECK(*static_cast<const volatile char*>(&block.back()) == 'x');
  }
}

void fork_a_busy_child() {
  const pid_t child = fork();
  if (child == 0) {
    child_work(0.003);
    _exit(42);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 42);
}

void start_a_thread() {
  std::thread([] { child_work(0.001); }).join();
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  plugin_path = argv[1];
  std::atomic<bool> stop = false;
  std::vector<std::thread> threads;
  for (void (*activity)() : {load_and_unload, load_and_unload, list_objects, take_backtrace,
                             throw_and_catch, allocate, fork_a_busy_child, start_a_thread}) {
    threads.emplace_back([activity, &stop] {
      do {
        activity();
      } while (!stop);
    });
  }
  nap(2);
  stop = true;
  for (std::thread& thread : threads) thread.join();
}
