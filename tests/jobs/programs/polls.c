// One rank that spins on polls, and then does something that the untimed polls must not hide.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenario.h"

BURNER(compute)

enum { kRounds = 6, kSpins = 300000 };

static void begin(int level) { MPI_Init_thread(NULL, NULL, level, &level); }

// MPI calls `query` inside the call that completes the request.
static int do_nothing(void* unused) { return MPI_SUCCESS; }
static int do_not_cancel(void* unused, int is_complete) { return MPI_SUCCESS; }
static MPI_Request request_with(MPI_Grequest_query_function* query) {
  MPI_Request request;
  MPI_Grequest_start(query, do_nothing, do_not_cancel, NULL, &request);
  return request;
}

static int answer(void* unused, MPI_Status* status) {
  MPI_Status_set_cancelled(status, 0);
  return MPI_Status_set_elements(status, MPI_BYTE, 1000000);
}
static int answer_slowly(void* unused, MPI_Status* status) {
  compute(0.03);
  return answer(unused, status);
}
static int answer_after_a_sleep(void* unused, MPI_Status* status) {
  nap(0.5);
  return answer_slowly(unused, status);
}
static int never_answer(void* unused, MPI_Status* status) {
  nap(0.4);
  return raise(SIGTERM);
}

// Each line polls throughout, so that the last poll is one like the others.
static void spin_on(MPI_Request request, void (*pause)(double)) {
  for (int i = 1, done = 0, found = 0; !done; ++i) {
    if (i % 3 == 0) MPI_Iprobe(0, 5, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (i == kSpins) MPI_Grequest_complete(request);
    if (i == kSpins && pause != NULL) pause(0.03);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
}

// 30 ms of each round are spent `where`: "before" the last poll, "asleep" there, or "inside" it.
static void long_turns(const char* where) {
  begin(MPI_THREAD_SINGLE);
  const int is_inside = strcmp(where, "inside") == 0;
  void (*const pause)(double) = strcmp(where, "asleep") == 0 ? nap : compute;
  for (int i = 0; i < kRounds; ++i)
    spin_on(request_with(is_inside ? answer_slowly : answer), is_inside ? NULL : pause);
  MPI_Finalize();
}

static void sleep_and_work_in_a_poll(const char* unused) {
  begin(MPI_THREAD_SINGLE);
  spin_on(request_with(answer_after_a_sleep), NULL);
  MPI_Finalize();
}

static void stuck_in_a_poll(const char* unused) {
  begin(MPI_THREAD_SINGLE);
  spin_on(request_with(never_answer), NULL);
}

// The thread does nothing else that takes this long.
static void await_spin(pthread_t thread) {
  clockid_t clock = 0;
  pthread_getcpuclockid(thread, &clock);
  for (const double end = seconds_on(clock) + 0.05; seconds_on(clock) < end;) nap(0.01);
}

static void* end_soon(void* spinner) {
  await_spin(*(pthread_t*)spinner);
  kill(getpid(), SIGTERM);
  return NULL;
}

// Of 2,000 persistent receives, only that of tag 1500 has been started.
static void stuck_on_one_of_many(const char* unused) {
  begin(MPI_THREAD_FUNNELED);
  enum { kCount = 2000 };
  static MPI_Request requests[kCount];
  int index = 0;
  for (int i = 0; i < kCount; ++i)
    MPI_Recv_init(NULL, 0, MPI_INT, 0, i, MPI_COMM_WORLD, &requests[i]);
  MPI_Start(&requests[1500]);
  pthread_t thread = 0, self = pthread_self();
  pthread_create(&thread, NULL, end_soon, &self);
  MPI_Waitany(kCount, requests, &index, MPI_STATUS_IGNORE);
}

// Receive i gets i % 7 + 1 bytes. The array shrinks as requests end, so that their handles move.
static void many_requests(const char* unused) {
  begin(MPI_THREAD_SINGLE);
  enum { kCount = 2100 };
  static MPI_Request requests[kCount];
  static char in[kCount][8], out[8];
  static int done[kCount];
  for (int i = 6; i < kCount; i += 7)
    MPI_Irecv(in[i], 8, MPI_CHAR, 0, i, MPI_COMM_SELF, &requests[i]);  // of seven bytes
  for (int i = 0; i < kCount; i += i % 7 == 5 ? 2 : 1)
    MPI_Irecv(in[i], 8, MPI_CHAR, 0, i, MPI_COMM_SELF, &requests[i]);  // of fewer
  for (int left = kCount, count = 0; left > 0; requests[done[0]] = requests[--left]) {
    const int tag = left * 11 % kCount;
    MPI_Send(out, tag % 7 + 1, MPI_CHAR, 0, tag, MPI_COMM_SELF);
    if (left % 3 == 0) MPI_Waitany(left, requests, done, MPI_STATUS_IGNORE);
    for (count = 0; left % 3 == 1 && !count;)
      MPI_Testany(left, requests, done, &count, MPI_STATUS_IGNORE);
    if (left % 3 == 2) MPI_Waitsome(left, requests, &count, done, MPI_STATUSES_IGNORE);
  }
  MPI_Finalize();
}

// The library hands one thread's old handles to the next, whatever the kind of request.
static void* pass_to_self(void* argument) {
  const int bytes = *(int*)argument;
  char in[8], out[8] = {0};
  for (int i = 0; i < 5000; ++i) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, request_with(answer)};
    MPI_Irecv(in, 8, MPI_CHAR, 0, bytes, MPI_COMM_SELF, &requests[0]);
    MPI_Send(out, bytes, MPI_CHAR, 0, bytes, MPI_COMM_SELF);
    MPI_Grequest_complete(requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  return NULL;
}

static void racing_requests(const char* unused) {
  begin(MPI_THREAD_MULTIPLE);
  pthread_t threads[3];
  int bytes[] = {1, 2, 4};
  for (int i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, pass_to_self, &bytes[i]);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
  MPI_Finalize();
}

static ucontext_t scheduler, fiber;
static int yield(void* unused, MPI_Status* status) {
  swapcontext(&fiber, &scheduler);
  return answer(unused, status);
}
static void spin_and_yield(void) { spin_on(request_with(yield), NULL); }

// While a fiber is in the last poll of its spin, the thread makes a call from higher up.
static void yield_in_a_poll(const char* unused) {
  begin(MPI_THREAD_SINGLE);
  static char stack[1 << 20];
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  fiber.uc_link = &scheduler;
  makecontext(&fiber, spin_and_yield, 0);
  swapcontext(&scheduler, &fiber);
  MPI_Barrier(MPI_COMM_SELF);
  swapcontext(&scheduler, &fiber);
  spin_on(request_with(answer_slowly), NULL);
  MPI_Finalize();
}

// Runs of polls from two lines take turns.
static void runs_from_two_lines(const char* unused) {
  begin(MPI_THREAD_SINGLE);
  enum { kRun = 101, kRuns = 1000 };
  char in[8], out[8] = {0};
  int found = 0, index = 0;
  MPI_Request first, second;
  MPI_Irecv(in, 4, MPI_CHAR, 0, 1, MPI_COMM_SELF, &first);
  MPI_Irecv(in + 4, 4, MPI_CHAR, 0, 2, MPI_COMM_SELF, &second);
  for (int run = 0; run < kRuns; ++run) {
    for (int i = 0; i < kRun; ++i)
      MPI_Testany(1, &first, &index, &found, MPI_STATUS_IGNORE);  // the first line
    for (int i = 0; i < 2 * kRun; ++i)
      MPI_Testany(1, &second, &index, &found, MPI_STATUS_IGNORE);  // the second line
  }
  MPI_Send(out, 3, MPI_CHAR, 0, 1, MPI_COMM_SELF);
  MPI_Send(out, 2, MPI_CHAR, 0, 2, MPI_COMM_SELF);
  MPI_Wait(&first, MPI_STATUS_IGNORE);
  MPI_Wait(&second, MPI_STATUS_IGNORE);
  MPI_Finalize();
}

static int answer_with_a_call(void* unused, MPI_Status* status) {
  MPI_Barrier(MPI_COMM_SELF);
  return answer(unused, status);
}

// On two ranks. Rank 0 spins until each message has come, by one kind of poll after another. Then
// it spins until a request's callback calls MPI.
static void spins_that_succeed(const char* unused) {
  begin(MPI_THREAD_SINGLE);
  int rank = 0, index = 0;
  char bytes[64] = {0};
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int tag = 0; tag < 60 && rank == 1; ++tag) {
    nap(0.002);
    MPI_Ssend(bytes, tag, MPI_CHAR, 0, tag, MPI_COMM_WORLD);
  }
  for (int tag = 0; tag < 60 && rank == 0; ++tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    int found = 0;
    while (tag % 3 == 0 && !found) MPI_Iprobe(1, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Irecv(bytes, 64, MPI_CHAR, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &request);
    while (tag % 3 == 1 && !found) MPI_Testany(1, &request, &index, &found, MPI_STATUS_IGNORE);
    while (request != MPI_REQUEST_NULL) MPI_Test(&request, &found, MPI_STATUS_IGNORE);
  }
  for (int round = 0; round < 20 && rank == 0; ++round) {
    MPI_Request request = request_with(answer_with_a_call);
    for (int i = 0, done = 0; !done; ++i) {
      if (i == 10000 + round) MPI_Grequest_complete(request);
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
  }
  MPI_Finalize();
}

static int errors;
static void count_error(MPI_Comm* comm, int* code, ...) { ++errors; }

// The error of MPI_Type_free is the only one.
static void free_no_type(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  MPI_Datatype unset = 0, null = MPI_DATATYPE_NULL;
  MPI_Type_free(&unset);
  MPI_Type_free(&null);
  CHECK(errors == 2);
}

static MPI_Datatype doomed_type;
static int numbers[2000];
static void* send_with_doomed_type(void* unused) {
  MPI_Ssend(numbers, 1, doomed_type, 1, 5, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_SELF);
  MPI_Send(numbers, 1, doomed_type, 1, 6, MPI_COMM_WORLD);
  return NULL;
}

// On two ranks. Rank 0 frees a type of 1,000 numbers while its other thread sends with it. The
// thread's next message has a type of 3.
static void free_under_a_send(const char* unused) {
  begin(MPI_THREAD_MULTIPLE);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  pthread_t thread = 0;
  if (rank == 0) {
    MPI_Type_vector(1000, 1, 2, MPI_INT, &doomed_type);
    MPI_Type_commit(&doomed_type);
    pthread_create(&thread, NULL, send_with_doomed_type, NULL);
    await_spin(thread);
    free_no_type();
    MPI_Type_free(&doomed_type);
    MPI_Type_contiguous(3, MPI_INT, &doomed_type);
    MPI_Type_commit(&doomed_type);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  for (int tag = 5; tag <= 6 && rank == 1; ++tag)
    MPI_Recv(numbers, 1000, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) pthread_join(thread, NULL);
  MPI_Finalize();
}

static MPI_Comm doomed;
static void* probe(void* unused) {
  MPI_Probe(1, 5, doomed, MPI_STATUS_IGNORE);
  return NULL;
}

// On two ranks. Rank 0 frees a communicator while its other thread waits for a message on it.
static void free_under_a_probe(const char* unused) {
  begin(MPI_THREAD_MULTIPLE);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_dup(MPI_COMM_WORLD, &doomed);
  MPI_Comm mine = doomed;
  pthread_t thread = 0;
  if (rank == 0) {
    pthread_create(&thread, NULL, probe, NULL);
    await_spin(thread);
    MPI_Comm_free(&mine);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Send(&rank, 1, MPI_INT, 0, 5, mine);
  if (rank == 0) pthread_join(thread, NULL);
  MPI_Finalize();
}

RUN_ONE_OF(SCENARIO(long_turns), SCENARIO(sleep_and_work_in_a_poll), SCENARIO(stuck_in_a_poll),
           SCENARIO(stuck_on_one_of_many), SCENARIO(many_requests), SCENARIO(racing_requests),
           SCENARIO(yield_in_a_poll), SCENARIO(runs_from_two_lines), SCENARIO(spins_that_succeed),
           SCENARIO(free_under_a_send), SCENARIO(free_under_a_probe))
