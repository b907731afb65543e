// A PMPI library that does the least that a tracer must: it reads the clock around each call,
// counts each poll, and copies each array of requests. It keeps nothing.
#include <mpi.h>
#include <stdint.h>
#include <string.h>

enum { kTimes = 4096, kMostRequests = 10000 };

uint64_t times[kTimes], events;
MPI_Request given[kMostRequests];

static void stamp(void) {
#ifdef __x86_64__
  times[events++ % kTimes] = __builtin_ia32_rdtsc();
#else
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(times[events++ % kTimes]));
#endif
}

static int stamped(int code) {
  stamp();
  return code;
}

static void copy(int count, const MPI_Request* requests) {
  if (count <= kMostRequests) memcpy(given, requests, sizeof(MPI_Request[count]));
}

int MPI_Send(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  stamp();
  return stamped(PMPI_Send(buf, count, datatype, dest, tag, comm));
}

int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  stamp();
  return stamped(PMPI_Irecv(buf, count, datatype, source, tag, comm, request));
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  stamp();
  return stamped(PMPI_Wait(request, status));
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  stamp();
  return stamped(PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  const int code = PMPI_Iprobe(source, tag, comm, flag, status);
  events += *flag == 0;
  return code;
}

int MPI_Testany(int count, MPI_Request array_of_requests[], int* index, int* flag,
                MPI_Status* status) {
  copy(count, array_of_requests);
  const int code = PMPI_Testany(count, array_of_requests, index, flag, status);
  events += *flag == 0;
  return code;
}

int MPI_Waitany(int count, MPI_Request array_of_requests[], int* index, MPI_Status* status) {
  copy(count, array_of_requests);
  stamp();
  return stamped(PMPI_Waitany(count, array_of_requests, index, status));
}
