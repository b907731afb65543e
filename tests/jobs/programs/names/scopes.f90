! A submodule, and two internal procedures of one name. Each works for 40 ms.
module grid
  interface
    module subroutine relax()
    end subroutine
  end interface
contains
  subroutine work()
    use iso_c_binding
    interface
      subroutine clock_gettime(clock, time) bind(c)
        import
        integer(c_int), value :: clock
        integer(c_long) :: time(2)
      end subroutine
    end interface
    integer(c_int), parameter :: threads_clock = 3  ! cpu_time counts the recorder's threads too.
    integer(c_long) :: start(2), now(2)
    integer, volatile :: turn
    call clock_gettime(threads_clock, start)
    now = start
    do while (now(1) - start(1) + 1e-9 * (now(2) - start(2)) < 0.04)
      do turn = 1, 3000000
      end do
      call clock_gettime(threads_clock, now)
    end do
  end subroutine
end module

submodule (grid) smoother
contains
  module subroutine relax()
    call sweep()
    call inner()
  contains
    subroutine inner()  ! inside relax
      call work()
    end subroutine
  end subroutine

  subroutine sweep()
    call work()
  end subroutine
end submodule

program model
  use grid
  call work()  ! On a busy machine, the recording thread starts the ticks late.
  call relax()
  call inner()
contains
  subroutine inner()  ! inside the program
    call work()
  end subroutine
end program
