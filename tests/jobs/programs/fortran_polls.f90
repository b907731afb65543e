! Runs of polls from two lines take turns. They reach the library from one place in the binding.
program fortran_polls
  use mpi
  implicit none
  integer :: run, i, error
  logical :: found

  call MPI_Init(error)
  do run = 1, 1000
    do i = 1, 101
      call MPI_Iprobe(0, 1, MPI_COMM_SELF, found, MPI_STATUS_IGNORE, error) ! the first line
    end do
    do i = 1, 202
      call MPI_Iprobe(0, 2, MPI_COMM_SELF, found, MPI_STATUS_IGNORE, error) ! the second line
    end do
  end do
  call MPI_Finalize(error)
end program
