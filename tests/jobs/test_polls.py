"""Polls, of which only some are timed, and calls that are given many requests."""

from jobs import PROGRAMS, RUN, calls, line_of, mpirun, notices, row, run, slices, table, trace

ROUNDS, SPINS, TURN_NS = 6, 300_000, 30e6


def record(*words, mpi="openmpi", ranks=1, options=(), **keywords):
    run(RUN, *options, *mpirun(ranks, mpi), "--bind-to", "none", PROGRAMS / f"polls.{mpi}",
        *words, **keywords)


def long_polls():
    """The successful polls, which are listed, that took most of a long turn."""
    return [call for call in slices(trace(), "MPI_Test") if call["dur"] * 1000 > 0.8 * TURN_NS]


def test_work_before_the_last_poll_of_a_spin_is_not_in_it(mpi):
    record("long_turns", "before", mpi=mpi)
    polls = row(table("mpi"), name="MPI_Test", calls=ROUNDS * SPINS)
    row(table("mpi"), name="MPI_Iprobe", calls=ROUNDS * SPINS // 3)
    assert polls["estimated_ns"] > 0
    assert long_polls() == []
    assert row(table("ranks"), rank=0)["compute_ns"] > ROUNDS * TURN_NS


def test_nor_is_a_sleep_even_if_a_tick_hits_that_poll():
    record("long_turns", "asleep", options=["-F", 5000])
    assert long_polls() == []


def test_a_long_poll_at_the_end_of_a_spin_keeps_its_time():
    record("long_turns", "inside")
    row(table("mpi"), name="MPI_Test", calls=ROUNDS * SPINS)
    assert len(long_polls()) == ROUNDS


def test_so_does_one_that_also_sleeps():
    record("sleep_and_work_in_a_poll")
    assert row(table("mpi"), name="MPI_Test")["max_ns"] > 0.5e9


def test_without_ticks_every_poll_is_timed():
    record("long_turns", "inside", options=["-F", 0])
    row(table("mpi"), name="MPI_Test", calls=ROUNDS * SPINS, estimated_ns=0)
    assert len(long_polls()) == ROUNDS


def calls_by_line(name):
    return {site["location"].rsplit("/")[-1]: site["calls"]
            for site in table("mpi_sites") if site["name"] == name}


def test_runs_of_polls_count_for_their_own_lines(mpi):
    record("runs_from_two_lines", mpi=mpi)
    assert calls_by_line("MPI_Testany") == {line_of("polls.c", "// the first line"): 101_000,
                                            line_of("polls.c", "// the second line"): 202_000}


def test_so_do_those_through_a_binding(mpi):
    run(RUN, *mpirun(1, mpi), PROGRAMS / f"fortran_polls.{mpi}")
    assert calls_by_line("MPI_Iprobe") == {
        line_of("fortran_polls.f90", "! the first line"): 101_000,
        line_of("fortran_polls.f90", "! the second line"): 202_000}


def test_the_poll_that_ends_a_spin_records_what_it_found_and_no_call_within_it(mpi):
    record("spins_that_succeed", mpi=mpi, ranks=2)
    assert calls()["MPI_Irecv"] == (60, 0, sum(range(60)))
    assert len(slices(trace(), "MPI_Iprobe")) == 20
    assert "MPI_Barrier" not in calls()


def test_a_thread_that_never_leaves_a_poll_is_in_it():
    record("stuck_in_a_poll", status=None)
    assert row(table("open_calls"), name="MPI_Test", state="blocked")["open_ns"] > 0.3e9
    assert calls()["MPI_Test"][0] == SPINS


def test_a_call_by_another_fiber_during_a_poll_leaves_later_times_right():
    record("yield_in_a_poll")
    assert calls()["MPI_Test"][0] == 2 * SPINS
    assert len(long_polls()) == 1


def test_a_communicator_may_be_freed_under_a_probe():
    record("free_under_a_probe", mpi="mpich", ranks=2)
    assert calls()["MPI_Probe"][0] == 1


def test_a_datatype_may_be_freed_under_a_send(mpi):
    record("free_under_a_send", mpi=mpi, ranks=2)
    assert calls()["MPI_Ssend"] == (1, 4000, 0)
    assert calls()["MPI_Send"] == (1, 12, 0)
    assert "MPI_Type_free" not in calls()


def test_the_one_active_request_of_many_is_what_a_thread_waits_for():
    record("stuck_on_one_of_many", status=None)
    row(table("open_calls"), name="MPI_Waitany", peer=0, tag=1500)


def test_requests_whose_handles_move_get_their_own_bytes(mpi):
    record("many_requests", mpi=mpi)
    received = {site["location"].rsplit("/")[-1]: site["bytes_received"]
                for site in table("mpi_sites") if site["name"] == "MPI_Irecv"}
    assert received == {line_of("polls.c", "// of seven bytes"): 300 * 7,
                        line_of("polls.c", "// of fewer"): 300 * (1 + 2 + 3 + 4 + 5 + 6)}


def test_threads_that_reuse_each_others_handles_get_their_own_bytes(mpi):
    record("racing_requests", mpi=mpi)
    assert calls()["MPI_Irecv"] == (15_000, 0, 5000 * (1 + 2 + 4))
    assert "receive" not in notices()
