// An error handler leaves MPI calls by throwing, and a destructor calls MPI after main.

#include <mpi.h>
#include <ucontext.h>

#include <stdexcept>

namespace {

struct Session {
  Session() { MPI_Init(nullptr, nullptr); }
  ~Session() { MPI_Finalize(); }
} session;

[[gnu::noinline]] void barrier_from_depth(int depth) {
  volatile char frame[256];
  for (volatile char& byte : frame) byte = 0;
  if (depth > 0) {
    barrier_from_depth(depth - 1);
  } else {
    MPI_Barrier(MPI_COMM_WORLD);
  }
  frame[0] = 1;
}

// These two leave the frame of the call that threw as it was.
[[gnu::noinline]] void send_to_nobody() {
  char unused[1024];
  asm volatile("" : : "r"(unused) : "memory");
  MPI_Send(unused, 1, MPI_CHAR, 99, 0, MPI_COMM_WORLD);
  asm volatile("");
}

[[gnu::noinline]] void barrier_under_a_buffer() {
  char unused[16384];
  asm volatile("" : : "r"(unused) : "memory");
  MPI_Barrier(MPI_COMM_WORLD);
  asm volatile("");
}

void throw_on_a_fiber() {
  try {
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (const std::runtime_error&) {
    for (int i = 0; i < 10; ++i) barrier_from_depth(8);
  }
}

void run_on_a_fiber(void (*function)()) {
  static char stack[1 << 20];
  ucontext_t fiber{}, caller{};
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack};
  fiber.uc_link = &caller;
  makecontext(&fiber, function, 0);
  swapcontext(&caller, &fiber);
}

void throw_error(MPI_Comm* comm, int* code, ...) { throw std::runtime_error("bad"); }

}  // namespace

int main() {
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(throw_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  run_on_a_fiber(throw_on_a_fiber);
  int caught = 0;
  for (int depth = 0; depth < 5; ++depth) {
    try {
      MPI_Send(&caught, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (const std::runtime_error&) {
      ++caught;
    }
    barrier_from_depth(depth);
  }
  for (int i = 0; i < 100; ++i) {
    try {
      send_to_nobody();
    } catch (const std::runtime_error&) {
      ++caught;
    }
    barrier_under_a_buffer();
  }
  for (int i = 1, found = 0; i <= 100'000; ++i) {
    try {
      MPI_Iprobe(i % 10'000 == 0 ? 99 : 0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    } catch (const std::runtime_error&) {
      ++caught;
    }
  }
  return caught == 115 ? 0 : 1;
}
