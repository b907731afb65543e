// Every MPI-IO function that moves data or is collective, on two ranks.

#include "expect.h"

static int data[64];
static MPI_File file;
static MPI_Request request;

#define WAITED(sent, received, function, ...)                         \
  MOVES(sent, received, WIDE(function), file, __VA_ARGS__, &request); \
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE)
#define AT_ONCE(sent, received, function, ...) \
  MOVES(sent, received, WIDE(function), file, __VA_ARGS__, MPI_STATUS_IGNORE)
#define SPLIT(sent, received, function, ...)                 \
  MOVES(sent, 0, WIDE(function##_begin), file, __VA_ARGS__); \
  MOVES(0, received, function##_end, file, data, MPI_STATUS_IGNORE)

static void write_all_ways(MPI_Offset at) {
  AT_ONCE(4, 0, MPI_File_write, data, 1, MPI_INT);
  AT_ONCE(8, 0, MPI_File_write_at, at, data, 2, MPI_INT);
  AT_ONCE(12, 0, MPI_File_write_shared, data, 3, MPI_INT);
  AT_ONCE(16, 0, MPI_File_write_all, data, 4, MPI_INT);
  AT_ONCE(20, 0, MPI_File_write_at_all, at, data, 5, MPI_INT);
  AT_ONCE(24, 0, MPI_File_write_ordered, data, 6, MPI_INT);
  WAITED(4, 0, MPI_File_iwrite, data, 1, MPI_INT);
  WAITED(8, 0, MPI_File_iwrite_at, at, data, 2, MPI_INT);
  WAITED(12, 0, MPI_File_iwrite_shared, data, 3, MPI_INT);
  WAITED(16, 0, MPI_File_iwrite_all, data, 4, MPI_INT);
  WAITED(20, 0, MPI_File_iwrite_at_all, at, data, 5, MPI_INT);
  SPLIT(4, 0, MPI_File_write_all, data, 1, MPI_INT);
  SPLIT(8, 0, MPI_File_write_at_all, at, data, 2, MPI_INT);
  SPLIT(12, 0, MPI_File_write_ordered, data, 3, MPI_INT);
}

static void read_all_ways(MPI_Offset at) {
  AT_ONCE(0, 4, MPI_File_read, data, 1, MPI_INT);
  AT_ONCE(0, 8, MPI_File_read_at, at, data, 2, MPI_INT);
  AT_ONCE(0, 12, MPI_File_read_shared, data, 3, MPI_INT);
  AT_ONCE(0, 16, MPI_File_read_all, data, 4, MPI_INT);
  AT_ONCE(0, 20, MPI_File_read_at_all, at, data, 5, MPI_INT);
  AT_ONCE(0, 24, MPI_File_read_ordered, data, 6, MPI_INT);
  WAITED(0, 4, MPI_File_iread, data, 1, MPI_INT);
  WAITED(0, 8, MPI_File_iread_at, at, data, 2, MPI_INT);
  WAITED(0, 12, MPI_File_iread_shared, data, 3, MPI_INT);
  WAITED(0, 16, MPI_File_iread_all, data, 4, MPI_INT);
  WAITED(0, 20, MPI_File_iread_at_all, at, data, 5, MPI_INT);
  SPLIT(0, 4, MPI_File_read_all, data, 1, MPI_INT);
  SPLIT(0, 8, MPI_File_read_at_all, at, data, 2, MPI_INT);
  SPLIT(0, 12, MPI_File_read_ordered, data, 3, MPI_INT);
  AT_ONCE(0, 16, MPI_File_read_at, 4096 - 16, data, 64, MPI_INT);  // It meets the end of the file.
}

int main(void) {
  begin();
  const MPI_Offset at = 1024L * rank;
  MPI_Offset offset = 0;
  MPI_Info info;
  MPI_Info_create(&info);
  CALL(MPI_File_open, MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
  CALL(MPI_File_preallocate, file, 1024);
  CALL(MPI_File_set_size, file, 4096);
  CALL(MPI_File_set_info, file, info);
  CALL(MPI_File_set_atomicity, file, 0);
  CALL(MPI_File_set_view, file, 0, MPI_BYTE, MPI_BYTE, "native", info);
  CALL(MPI_File_seek, file, at, MPI_SEEK_SET);
  write_all_ways(at);
  CALL(MPI_File_sync, file);
  CALL(MPI_File_seek_shared, file, 0, MPI_SEEK_SET);
  read_all_ways(at);
  CALL(MPI_File_get_position_shared, file, &offset);
  CALL(MPI_File_get_size, file, &offset);
  CALL(MPI_File_close, &file);
  if (rank == 0) CALL(MPI_File_delete, "data", info);
  return end();
}
