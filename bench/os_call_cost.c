// Prints the nanoseconds that one call of libc takes, where libc and the kernel do least.
//
//   os_call_cost write|fwrite|lock CALLS
//   os_call_cost open CALLS PATH     with its close; a %ld in the path stands for the call's number

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void* nothing(void* argument) { return argument; }

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const long calls = atol(argv[2]);
  const char word[8] = {0};
  FILE* file = fopen("/dev/null", "w");
  const int fd = fileno(file);
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_t thread;  // Until a process has had a second thread, its locks are not atomic.
  pthread_create(&thread, NULL, nothing, NULL);
  pthread_join(thread, NULL);
  long failures = 0;
  const double start = now_ns();
  if (strcmp(argv[1], "write") == 0) {
    for (long i = 0; i < calls; ++i) failures += write(fd, word, sizeof word) < 0;
  } else if (strcmp(argv[1], "fwrite") == 0) {
    for (long i = 0; i < calls; ++i) failures += fwrite(word, sizeof word, 1, file) != 1;
  } else if (strcmp(argv[1], "lock") == 0) {
    for (long i = 0; i < calls; ++i) {
      failures += pthread_mutex_lock(&mutex) != 0;
      pthread_mutex_unlock(&mutex);
    }
  } else {
    char path[4096];
    for (long i = 0; i < calls; ++i) {
      if (i == 0 || strchr(argv[3], '%') != NULL) snprintf(path, sizeof path, argv[3], i);
      failures += close(open(path, O_RDONLY)) != 0;
    }
  }
  printf("ns_per_call %.2f\n", (now_ns() - start) / (double)calls);
  return fclose(file) != 0 || failures != 0;
}
