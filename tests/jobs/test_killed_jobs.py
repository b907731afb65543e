"""What is left when a job ends badly."""

import signal

import pytest

from jobs import PROCESS, REPORT, RUN, calls, line_of, row, run, scenario, seconds_in, table


@pytest.mark.parametrize("abi, ending", [("openmpi", signal.SIGKILL), ("openmpi", signal.SIGSEGV),
                                         ("mpich", signal.SIGTERM)])
def test_a_deadlock_says_who_waited_for_whom(abi, ending):
    run(RUN, *scenario("deadlock", int(ending), ranks=4, mpi=abi), status=None)
    assert calls()["MPI_Allreduce"] == (800, 3200, 3200)
    assert [process["end"] for process in table("health")] == ["cut"] * 4
    stuck = table("open_calls")
    receive = row(stuck, rank=0, name="MPI_Recv", peer=1, tag=77)
    assert receive["location"].endswith(line_of("mpi_scenarios.c", "MPI_INT, 1, 77"))
    assert receive["open_ns"] > 0
    row(stuck, rank=1, name="MPI_Wait", peer=2, tag=78)
    row(stuck, rank=2, name="MPI_Test", peer=3, tag=79)
    assert "0-2" in row(stuck, rank=3, name="MPI_Barrier")["waiting_for"].replace("0, 1, 2", "0-2")
    overview = run(REPORT).stdout
    assert "MPI_Recv" in overview and "tag 77" in overview


def test_mpi_abort_loses_nothing(mpi):
    run(RUN, *scenario("abort_at_once", mpi=mpi), status=None)
    assert row(table("health"), rank=0)["end"] == "abort"
    found = calls("--ranks", 0)
    assert found["MPI_Allreduce"] == (200, 800, 800)
    assert found["MPI_Abort"] == (1, 0, 0)


def test_nor_does_an_abort_from_an_error_handler(mpi):
    run(RUN, *scenario("abort_from_handler", mpi=mpi), status=None)
    assert calls("--ranks", 0)["MPI_Allreduce"] == (200, 800, 800)
    assert row(table("health"), rank=0)["end"] == "abort"
    row(table("open_calls"), rank=0, name="MPI_Send")


def test_a_kill_loses_less_than_a_second():
    run(RUN, PROCESS, "crash", status=-signal.SIGKILL)
    assert table("health")[0]["end"] == "cut"
    assert seconds_in("first_part") == pytest.approx(0.3, rel=0.2)


def test_exit_from_a_signal_handler_loses_nothing():
    run(RUN, PROCESS, "exit_from_handler", status=signal.SIGUSR1)
    assert table("health")[0]["end"] == "exit"
    assert seconds_in("first_part") == pytest.approx(0.3, rel=0.2)
