// Lets an MPI program state, beside each call, what the profile must say of it. Each rank writes
// "function line calls sent received" lines to expected.RANK, for the test to add up.
//
// With -DLARGE, the programs use MPI-4's large-count forms.
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LARGE
typedef MPI_Count Count;
typedef MPI_Aint Offset;
#define WIDE(function) function##_c
#else
typedef int Count;
typedef int Offset;
#define WIDE(function) function
#endif

static int rank, ranks;
static FILE* expected;

static inline void expect(const char* function, int line, long sent, long received) {
  fprintf(expected, "%s %d 1 %ld %ld\n", function, line, sent, received);
}

static inline void require(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "rank %d: the check at line %d failed\n", rank, line);
  exit(1);
}
#define REQUIRE(condition) require((condition), __LINE__)

#define NAME_OF(function) #function

// A call that must succeed, with the bytes that it sends and receives.
#define MOVES(sent, received, function, ...)                        \
  (require(function(__VA_ARGS__) == MPI_SUCCESS, __builtin_LINE()), \
   expect(NAME_OF(function), __builtin_LINE(), sent, received))
#define CALL(function, ...) MOVES(0, 0, function, __VA_ARGS__)

// MPI_Init and MPI_Finalize are left out of the comparison.
static inline void begin(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  char name[32];
  snprintf(name, sizeof name, "expected.%d", rank);
  expected = fopen(name, "w");
  REQUIRE(expected != NULL);
}

static inline int end(void) {
  MPI_Finalize();
  return fclose(expected);
}
