! call_cost.c in Fortran, where finding the calling line means stepping out of MPI's binding.
program call_cost
  use mpi
  implicit none
  character(len=16) :: kind, digits
  integer :: calls, i, request, error, status(MPI_STATUS_SIZE)
  double precision :: sent(1) = 1, received(1), start
  logical :: found

  call get_command_argument(1, kind)
  call get_command_argument(2, digits)
  read (digits, *) calls
  call MPI_Init(error)
  start = MPI_Wtime()
  if (kind == 'message') then
    do i = 1, calls, 3
      call MPI_Irecv(received, 1, MPI_DOUBLE_PRECISION, 0, 5, MPI_COMM_WORLD, request, error)
      call MPI_Send(sent, 1, MPI_DOUBLE_PRECISION, 0, 5, MPI_COMM_WORLD, error)
      call MPI_Wait(request, status, error)
    end do
  else if (kind == 'allreduce') then
    do i = 1, calls
      call MPI_Allreduce(sent, received, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    end do
  else
    do i = 1, calls
      call MPI_Iprobe(0, 5, MPI_COMM_WORLD, found, status, error)
    end do
  end if
  print '(a, f0.2)', 'ns_per_call ', (MPI_Wtime() - start) * 1d9 / calls
  call MPI_Finalize(error)
end program
