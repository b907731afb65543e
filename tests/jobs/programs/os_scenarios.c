// Calls into the operating system whose numbers and sizes are known. It is built twice: as it is,
// and with the fortified and the 64-bit names.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static char block[1 << 16];

// The compiler cannot see its value, so it keeps the call, and a fortified build checks it.
static size_t hidden(size_t size) {
  __asm__("" : "+r"(size));
  return size;
}

static int create(const char* name) {
  const int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(fd >= 0);
  return fd;
}

static void descriptors(const char* name) {
  int fd = create(name);
  for (int i = 0; i < 3; ++i) CHECK(write(fd, block, 1000) == 1000);  // The first writes.
  CHECK(pwrite(fd, block, 200, 3000) == 200);
  const struct iovec halves[] = {{block, 10}, {block, 20}};
  CHECK(pwritev(fd, halves, 2, 3200) == 30 && fsync(fd) == 0 && close(fd) == 0);

  fd = open(name, (int)hidden(O_RDONLY));
  CHECK(read(fd, block, hidden(4000)) == 3230 && pread(fd, block, hidden(7), 0) == 7);
  CHECK(write(fd, block, 5) == -1 && errno == EBADF);
  const int copy = create("copy");
  off_t from = 0;
  CHECK(sendfile(copy, fd, &from, 500) == 500);
  CHECK(open("missing", O_RDONLY) == -1 && errno == ENOENT);

  // One number leads to one file after another.
  CHECK(dup2(copy, fd) == fd && write(fd, block, 40) == 40 && close(fd) == 0);
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && ends[0] == fd);
  CHECK(send(ends[0], block, 9, 0) == 9 && recv(ends[1], block, hidden(9), MSG_PEEK) == 9);
  CHECK(recv(ends[1], block, hidden(9), 0) == 9);
  closefrom(fd);
  CHECK(pipe(ends) == 0 && write(ends[1], block, 6) == 6);
}

static void streams(const char* unused) {
  FILE* file = fopen("text", "w");
  CHECK(fprintf(file, "%d %.1f %d %d %d %d %s\n", 12, 2.5, 1, 2, 3, 4, "end") == 19);
  CHECK(fputs("a line\n", file) >= 0 && fputc('x', file) == 'x');
  CHECK(fwrite(block, 8, 5, file) == 5 && fflush(file) == 0 && fflush(NULL) == 0);
  CHECK(freopen("text", "r", file) == file);

  int whole = 0;
  double real = 0;
  char line[32];
  CHECK(fscanf(file, "%d %lf", &whole, &real) == 2 && whole == 12 && real == 2.5);
  CHECK(fgets(line, (int)hidden(sizeof line), file) != NULL);
  char* text = NULL;
  size_t room = 0;
  CHECK(getline(&text, &room, file) == 7);
  free(text);
  CHECK(ungetc(getc(file), file) == 'x' && getc(file) == 'x');
  CHECK(fread(block, 4, hidden(100), file) == 10 && getc(file) == EOF && fclose(file) == 0);

  file = fmemopen(block, 100, "w");
  errno = EDOM;
  CHECK(fputs("in memory", file) >= 0 && errno == EDOM && fclose(file) == 0);
  file = fopen("inlined", "w");
  for (int i = 0; i < 10; ++i) putc_unlocked('x', file);
  CHECK(fclose(file) == 0 && printf("%d\n", 1234) == 5);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static int is_signalled;

static void* wait_for_mutex(void* unused) {
  pthread_mutex_lock(&mutex);  // It is held.
  is_signalled = 1;
  pthread_cond_signal(&condition);
  pthread_mutex_unlock(&mutex);
  return NULL;
}

static void* die_holding(void* robust) {
  pthread_mutex_lock(robust);
  return NULL;
}

static void locks_keep_their_errors(void) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t robust;
  pthread_mutex_init(&robust, &attributes);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, die_holding, &robust) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && pthread_mutex_lock(&robust) == EOWNERDEAD);
  pthread_mutex_unlock(&robust);
  for (int i = 0; i < 2; ++i) CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
}

static void waits(const char* unused) {
  for (int i = 0; i < 1000; ++i) {
    pthread_mutex_lock(&mutex);  // It is free.
    pthread_mutex_unlock(&mutex);
  }
  pthread_mutex_lock(&mutex);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, wait_for_mutex, NULL) == 0);
  // glibc's word for the lock is 2 once a thread waits for it.
  while (__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) != 2) sched_yield();
  for (int i = 0; i < 2; ++i) usleep(20000);
  while (!is_signalled) pthread_cond_wait(&condition, &mutex);
  pthread_mutex_unlock(&mutex);
  CHECK(pthread_join(thread, NULL) == 0);

  struct pollfd none = {.fd = -1};
  const struct timespec moment = {0, 1000000};
  CHECK(poll(&none, hidden(1), 10) == 0 && ppoll(&none, hidden(1), &moment, NULL) == 0);
  locks_keep_their_errors();
}

// As a program does that was linked with libc's first condition variables.
int old_timedwait(pthread_cond_t*, pthread_mutex_t*, const struct timespec*);
int old_destroy(pthread_cond_t*);
#if defined(__x86_64__)  // Only there has libc an older kind.
__asm__(
    ".symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5\n"
    ".symver old_destroy, pthread_cond_destroy@GLIBC_2.2.5");
#else
#define old_timedwait pthread_cond_timedwait
#define old_destroy pthread_cond_destroy
#endif

static void old_condition(const char* unused) {
  const struct timespec past = {0, 0};
  pthread_mutex_lock(&mutex);
  CHECK(old_timedwait(&condition, &mutex, &past) == ETIMEDOUT && old_destroy(&condition) == 0);
}

static volatile sig_atomic_t handled;
static int handler_fd;

static void write_in_handler(int number) {
  const int saved = errno;  // NOLINT(bugprone-signal-handler): a handler must keep errno.
  if (write(handler_fd, "abc", 3) != 3) abort();
  if (close(open("opened_in_handler", O_RDWR | O_CREAT, 0600)) != 0) abort();
  ++handled;
  errno = saved;
}

// The main loop's calls stay in user space, so most signals land inside the profiler.
static void handlers(const char* unused) {
  handler_fd = create("handler");
  FILE* file = fopen("/dev/null", "w");
  signal(SIGALRM, write_in_handler);
  long calls = 0;
  for (const struct itimerval soon = {.it_value = {0, 50}}; handled < 1000;) {
    const int before = handled;
    setitimer(ITIMER_REAL, &soon, NULL);
    for (; handled == before; ++calls) fputc('x', file);
  }
  printf("%ld\n", calls);
}

static sigjmp_buf way_out;
static void jump_out(int number) { siglongjmp(way_out, 1); }

static int cleaned_up;
static void unlock(void* held) { cleaned_up += pthread_mutex_unlock(held) == 0; }

static void* block_forever(void* fd) {
  pthread_mutex_lock(&mutex);
  pthread_cleanup_push(unlock, &mutex);
  while (fd == NULL) pthread_cond_wait(&condition, &mutex);
  CHECK(read(*(int*)fd, block, 1) == 1);
  pthread_cleanup_pop(1);
  return NULL;
}

// Calls that never return, and then some that do.
static void abandoned(const char* unused) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  for (int i = 0; i < 20; ++i) {
    pthread_t thread;
    void* result = NULL;
    CHECK(pthread_create(&thread, NULL, block_forever, i % 2 ? ends : NULL) == 0);
    if (i % 4 < 2) usleep(1000);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && cleaned_up == i + 1);
  }
  signal(SIGALRM, jump_out);
  const int fd = create("after");
  for (volatile int jumps = 0; jumps < 300; ++jumps) {
    if (sigsetjmp(way_out, 1) != 0) continue;
    ualarm(50, 0);
    while (1) fflush_unlocked(stdout);
  }
  for (int i = 0; i < 20000; ++i) CHECK(pwrite(fd, block, 2, 0) == 2);
}

static void children(const char* unused) {
  const int parents = create("parent");
  const int others = create("other");
  CHECK(write(parents, block, 1) == 1);
  // NOLINTBEGIN(clang-analyzer-*.vfork, clang-analyzer-*.Vfork): so do shells and Python.
  if (vfork() == 0) _exit(dup2(others, parents) != parents || write(parents, block, 100) != 100);
  if (vfork() == 0) _exit(close(parents) != 0 || open("other", O_RDONLY) != parents);
  // NOLINTEND(clang-analyzer-*.vfork, clang-analyzer-*.Vfork)
  if (fork() == 0) _exit(write(parents, block, 20) != 20);
  for (int i = 0, status = 0; i < 3; ++i) CHECK(wait(&status) > 0 && status == 0);
  CHECK(write(parents, block, 1) == 1);
}

static char tree[4096];  // The first working directory.

// Opens the path a few times and writes a byte each time. Prints the name that the file should get,
// having checked that this leads to it.
static void visit(int base, const char* path, const char* name_in_tree) {
  char name[8192];
  snprintf(name, sizeof name, "%s/%s", tree, name_in_tree);
  for (int i = 0; i < 3; ++i) {
    const int flags = O_WRONLY | O_CREAT;
    const int fd = base == AT_FDCWD ? open(path, flags, 0600) : openat(base, path, flags, 0600);
    struct stat opened, named;
    CHECK(fstat(fd, &opened) == 0 && stat(name, &named) == 0 && opened.st_ino == named.st_ino);
    CHECK(write(fd, block, 1) == 1 && close(fd) == 0);
    puts(name);
  }
}

static int visit_in_walk(const char* path, const struct stat* status, int kind, struct FTW* place) {
  if (kind == FTW_F) visit(AT_FDCWD, path + place->base, path + 2);
  return 0;
}

// The profiler sees as little of this as of what another process does.
static void rename_unseen(const char* from, const char* to) {
  CHECK(syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0) == 0);
}

// One path leads to one file after another, in quick succession.
static void paths(const char* unused) {
  enum { HERE = AT_FDCWD };
  CHECK(getcwd(tree, sizeof tree) != NULL && mkdir("a", 0700) == 0 && mkdir("b", 0700) == 0);
  CHECK(mkdir("b/deep", 0700) == 0 && symlink("b/deep", "link") == 0);
  visit(HERE, "f", "f"), visit(HERE, "./a//./f", "a/f"), visit(HERE, "link/f", "link/f");
  visit(HERE, "link/../f", "b/f");
  char absolute[8192];
  snprintf(absolute, sizeof absolute, "/%s/./a/f", tree);
  visit(HERE, absolute, "a/f");
  rename_unseen("b/deep", "b/moved");
  CHECK(unlink("link") == 0 && syscall(SYS_symlinkat, "b/moved", AT_FDCWD, "link") == 0);
  visit(HERE, "link/f", "link/f");

  const int base = open("a", O_RDONLY);
  CHECK(chdir("link") == 0);
  visit(HERE, "f", "b/moved/f"), visit(HERE, "./../../f", "f"), visit(base, "f", "a/f");
  CHECK(syscall(SYS_fchdir, base) == 0);
  visit(HERE, "f", "a/f"), visit(base, "f", "a/f");
  rename_unseen("../a", "../c");
  visit(HERE, "f", "c/f"), visit(base, "f", "c/f");

  CHECK(dup2(open("g", O_RDONLY | O_CREAT, 0600), 99) == 99);
  visit(HERE, "/dev/fd/99", "c/g"), visit(HERE, "/proc/self/fd/99", "c/g");
  CHECK(symlink("/dev/null", "nothing") == 0 && write(create("nothing"), block, 1) == 1);
  puts("/dev/null");
  CHECK(chdir("..") == 0 && nftw(".", visit_in_walk, 8, FTW_CHDIR | FTW_PHYS) == 0);
}

static void* move_on_under_open(void* unused) {
  for (long call = -1; call != SYS_openat; nap(0.001)) {
    char text[32] = "";
    const int fd = open("/proc/self/syscall", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    call = atol(text);
  }
  CHECK(chdir("other") == 0 && write(open("../pipe", O_WRONLY), block, 7) == 7);
  return NULL;
}

// Another thread changes directory while an open waits, and there the path has another meaning.
static void moved_on(const char* unused) {
  CHECK(mkdir("other", 0700) == 0 && mkfifo("pipe", 0600) == 0 && create("other/pipe") >= 0);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, move_on_under_open, NULL) == 0);
  CHECK(read(open("pipe", O_RDONLY), block, 7) == 7 && pthread_join(thread, NULL) == 0);
}

static void* write_own_file(void* number) {
  char name[64];
  snprintf(name, sizeof name, "the file of thread %ld", (long)number);
  const int fd = create(name);
  CHECK(write(fd, block, 10) == 10 && close(fd) == 0 && unlink(name) == 0);
  return NULL;
}

static void threads_and_files(const char* count) {
  for (long i = 0; i < atol(count); ++i) {
    pthread_t thread;
    void* number = (void*)i;  // NOLINT(performance-no-int-to-ptr)
    CHECK(pthread_create(&thread, NULL, write_own_file, number) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
  }
}

// It jumps to usleep, which so returns straight to the profiler's handler for this signal.
static void sleep_last(int number) { usleep(1); }  // NOLINT(bugprone-signal-handler)

// Its only traced call is in the handler.
static void quiet(const char* plugin) {
  for (int i = 0; i < 3; ++i) CHECK(dlclose(dlopen(plugin, RTLD_NOW)) == 0);
  while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.15) {
  }
  signal(SIGURG, sleep_last);
  raise(SIGURG);
}

// The same bytes, in one of three ways.
static void log_lines(const char* how) {
  const int fd = create("log");
  FILE* file = fdopen(fd, "w");
  for (int i = 0; i < 100000; ++i) {
    if (strcmp(how, "direct") == 0) {
      CHECK(write(fd, block, 16) == 16);  // A tiny write.
    } else {
      CHECK(fwrite(block, 16, 1, file) == 1);
      if (strcmp(how, "flushed") == 0) fflush(file);  // A needless flush.
    }
  }
  CHECK(fclose(file) == 0);
}

RUN_ONE_OF(SCENARIO(descriptors), SCENARIO(streams), SCENARIO(waits), SCENARIO(old_condition),
           SCENARIO(handlers), SCENARIO(abandoned), SCENARIO(children), SCENARIO(quiet),
           SCENARIO(log_lines), SCENARIO(paths), SCENARIO(moved_on), SCENARIO(threads_and_files))
