// Heat spreading through a plate, with a band of rows on each rank's GPU. The edges go through the
// host to the neighbours, and NVTX ranges name the parts of a step.
//
//   mpirun -n 2 gpu_halo [STEPS]

#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

constexpr int kColumns = 4096, kRows = 1024, kThreadsInBlock = 256;
constexpr size_t kRowBytes = kColumns * sizeof(float);

// Rows 0 and kRows + 1 are copies of the neighbours' edges.
using Row = float[kColumns];

__global__ void heat_edge(Row* plate) { plate[0][blockIdx.x * blockDim.x + threadIdx.x] = 100; }

__global__ void relax(const Row* old, Row* next) {
  const unsigned i = blockIdx.y + 1, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (j == 0 || j == kColumns - 1) return;
  next[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
}

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "gpu_halo: %s\n", cudaGetErrorName(status));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Sends one row of the plate to rank `to`, and fills another from rank `from`.
static void shift(const float* sent, int to, float* received, int from, Row* staging) {
  if (to != MPI_PROC_NULL) check(cudaMemcpy(staging[0], sent, kRowBytes, cudaMemcpyDeviceToHost));
  MPI_Sendrecv(staging[0], kColumns, MPI_FLOAT, to, 0, staging[1], kColumns, MPI_FLOAT, from, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (from != MPI_PROC_NULL) {
    check(cudaMemcpy(received, staging[1], kRowBytes, cudaMemcpyHostToDevice));
  }
}

static Row* cold_band() {
  Row* band = nullptr;
  check(cudaMalloc(&band, (kRows + 2) * kRowBytes));
  check(cudaMemset(band, 0, (kRows + 2) * kRowBytes));
  return band;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int steps = argc > 1 ? std::atoi(argv[1]) : 200;
  int rank = 0, ranks = 0, devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(rank % devices));

  Row *plate = cold_band(), *next = cold_band(), *staging = nullptr;
  check(cudaMallocHost(&staging, 2 * kRowBytes));
  for (int step = 0; step < steps; ++step) {
    nvtxRangePushA("step");
    nvtxRangePushA("exchange");
    shift(plate[1], above, plate[kRows + 1], below, staging);
    shift(plate[kRows], below, plate[0], above, staging);
    nvtxRangePop();
    nvtxRangePushA("compute");
    if (rank == 0) heat_edge<<<kColumns / kThreadsInBlock, kThreadsInBlock>>>(plate);
    relax<<<dim3(kColumns / kThreadsInBlock, kRows), kThreadsInBlock>>>(plate, next);
    check(cudaGetLastError());
    nvtxRangePop();
    std::swap(plate, next);
    nvtxRangePop();
  }
  check(cudaDeviceSynchronize());

  if (rank == 0) {
    check(cudaMemcpy(staging[0], plate[1], kRowBytes, cudaMemcpyDeviceToHost));
    std::printf("next to the heated edge: %.2f degrees\n", staging[0][kColumns / 2]);
  }
  check(cudaFreeHost(staging));
  check(cudaFree(plate));
  check(cudaFree(next));
  MPI_Finalize();
}
