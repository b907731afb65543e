// The ways in which a program can reach MPI.

#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <sys/wait.h>

#include "../scenario.h"

MPI_Comm host_world;  // For plugin.c.

BURNER(uneven_work)

static void begin(void) {
  MPI_Init(NULL, NULL);
  host_world = MPI_COMM_WORLD;
}

// The argument is the path; the variable FLAGS has dlopen's.
static void plugin(const char* path) {
  begin();
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(path, atoi(getenv("FLAGS")));
    if (library == NULL) abort();
    int (*work)(MPI_Comm, MPI_Datatype, MPI_Op) = dlsym(library, "work");
    CHECK(work(MPI_COMM_WORLD, MPI_INT, MPI_SUM) == 1);
    CHECK(dlclose(library) == 0);
  }
  MPI_Finalize();
}

static void looked_up(const char* library) {
  begin();
  void* const handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_LAZY),
                           dlopen(library, RTLD_LAZY | RTLD_NOLOAD)};
  for (int i = 0; i < 4; ++i) {
    int (*barrier)(MPI_Comm) = dlsym(handles[i], i % 2 ? "MPI_Barrier" : "PMPI_Barrier");
    CHECK(dlerror() == NULL);
    barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}

static void stand_in(const char* path) {
  begin();
  int (*solve)(double) = dlsym(dlopen(path, RTLD_LAZY | RTLD_DEEPBIND), "solve");
  CHECK(solve(0.2) == 43);
  int one = 1, total = 0;
  MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
}

static void named_region(const char* unused) {
  begin();
  MPI_Pcontrol(1, "solve", 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 6.5, 7, 7.5, 8, 8.5,
               9, 9.5);
  MPI_Finalize();
}

// Rank 1 spins in `barrier` while rank 0 works.
static void wait_in(int (*barrier)(MPI_Comm)) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) uneven_work(0.4);
  barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

static void uneven(const char* unused) {
  begin();
  wait_in(MPI_Barrier);
}

// A dlsym that dlsym itself gave out is the loader's own, and so is its answer.
static void bypass(const char* unused) {
  begin();
  void* (*look_up)(void*, const char*) = dlsym(RTLD_DEFAULT, "dlsym");
  wait_in(look_up(RTLD_DEFAULT, "MPI_Barrier"));
}

static void local_queries(const char* unused) {
  begin();
  FOR_CPU_SECONDS(0.3) {
    for (int i = 0, rank = 0; i < 10000; ++i) {
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      MPI_Wtime();
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

// Prints the mappings of the program's own file, without their addresses.
static void protections(const char* unused) {
  begin();
  FILE* maps = fopen("/proc/self/maps", "r");
  for (char line[4096]; fgets(line, sizeof line, maps) != NULL;) {
    if (strstr(line, "/routes.") != NULL) fputs(strchr(line, ' '), stdout);
  }
  MPI_Finalize();
}

static void churn(const char* count) {
  begin();
  MPI_Group everyone;
  MPI_Comm_group(MPI_COMM_WORLD, &everyone);
  for (int i = 0, total = atoi(count); i < total; ++i) {
    MPI_Comm made;
    MPI_Comm_create_group(MPI_COMM_WORLD, everyone, i, &made);
    MPI_Request request;
    MPI_Recv_init(&i, 1, MPI_INT, MPI_ANY_SOURCE, i, made, &request);
    MPI_Request_free(&request);
    MPI_Comm_free(&made);
  }
  MPI_Finalize();
}

static void keep_dlerror(const char* unused) {
  begin();
  CHECK(dlopen("no-such-library.so", RTLD_NOW) == NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(dlerror() != NULL);
  MPI_Finalize();
}

static void* look_up_for_ever(void* unused) {
  while (dlsym(RTLD_DEFAULT, "MPI_Send") != NULL) continue;
  abort();
}

// Each child loads the library, which needs the lock on the loader's list.
static void fork_beside_dlsym(const char* library) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, look_up_for_ever, NULL) == 0);
  for (int i = 0, status = 0; i < 20; ++i) {
    if (fork() == 0) _exit(dlopen(library, RTLD_NOW) == NULL);
    CHECK(wait(&status) > 0 && status == 0);
  }
}

RUN_ONE_OF(SCENARIO(keep_dlerror), SCENARIO(fork_beside_dlsym), SCENARIO(plugin),
           SCENARIO(looked_up), SCENARIO(stand_in), SCENARIO(named_region), SCENARIO(uneven),
           SCENARIO(bypass), SCENARIO(local_queries), SCENARIO(protections), SCENARIO(churn))
