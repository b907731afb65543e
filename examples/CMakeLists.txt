hpcprof_mpi_program(halo halo.c)
