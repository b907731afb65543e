// Prints the median microseconds from the start of a child to its end.
//
//   process_cost fork CHILDREN
//   process_cost fork_exec|spawn CHILDREN PROGRAM [ARGUMENT]...

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static int compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

static pid_t start_child(const char* how, char** words) {
  pid_t child = -1;
  if (strcmp(how, "spawn") == 0) {
    posix_spawn(&child, words[0], NULL, NULL, words, environ);
  } else if ((child = fork()) == 0) {
    _exit(strcmp(how, "fork") == 0 ? 0 : execv(words[0], words));
  }
  return child;
}

int main(int argc, char** argv) {
  static double times[10000];
  const size_t children = argc > 2 ? (size_t)atol(argv[2]) : 0;
  if (children == 0 || children > sizeof times / sizeof *times) return 2;
  for (size_t i = 0; i < children; ++i) {
    const double start = now_us();
    int status = 0;
    if (waitpid(start_child(argv[1], argv + 3), &status, 0) < 0 || status != 0) return 1;
    times[i] = now_us() - start;
  }
  qsort(times, children, sizeof *times, compare);
  printf("us_per_child %.1f\n", times[children / 2]);
  return 0;
}
