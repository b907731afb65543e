// With -DLIBRARY, an MPI of an ABI that we do not know. Without, a program that calls it.

int MPI_Init(long* cookie);

#ifdef LIBRARY
int PMPI_Init(long* cookie) { return (int)*cookie + 1; }
int MPI_Init(long* cookie) { return PMPI_Init(cookie); }
#else
int main(void) {
  long cookie = 41;
  return MPI_Init(&cookie) == 42 ? 0 : 1;
}
#endif
