"""The options that record less, and that must never change a total."""

import sqlite3

from pytest import approx

from jobs import (PROCESS, PROGRAMS, REPORT, RUN, arrows, calls, messages, mpirun, notices,
                  record_files, row, run, scenario, seconds_in, slices, table, trace)


def test_threshold_lists_only_long_calls():
    run(RUN, "--threshold", "200ms", *scenario("one_slow_round"))
    assert calls()["MPI_Send"] == (202, 2 * (100 * 4 + 36), 0)
    assert messages() == {(0, 1): (101, 436), (1, 0): (101, 436)}
    events = trace()
    assert slices(events, "MPI_Send") == []
    assert min(wait["dur"] for wait in slices(events, "MPI_Wait")) >= 200_000


def test_threshold_keeps_the_file_small():
    run(RUN, "--threshold", "10ms", *scenario("ring", 1_000_000, ranks=1))
    assert calls()["MPI_Irecv"] == (1_000_000, 0, 8_000_000)
    assert record_files()[0].stat().st_size < 100_000


def test_past_max_size_totals_stay_exact():
    run(RUN, "--max-size", "256K", *scenario("ring", 1_000_000, ranks=1))
    assert 128 << 10 < record_files()[0].stat().st_size <= 256 << 10
    assert calls()["MPI_Send"] == (1_000_000, 8_000_000, 0)
    assert calls()["MPI_Irecv"] == (1_000_000, 0, 8_000_000)
    assert messages() == {(0, 0): (1_000_000, 8_000_000)}
    assert "--max-size" in notices()


def test_past_max_size_later_messages_meet_their_own_partners():
    # A rank that yields would lose its core in every step on a busy machine.
    steps = 5000
    run(RUN, "--max-size", "128K", *mpirun(2), PROGRAMS / "long_run.openmpi", steps, 200, 0,
        OMPI_MCA_mpi_yield_when_idle=0)
    assert all(file.stat().st_size <= 128 << 10 for file in record_files())
    sent = sum(step % 251 for step in range(steps))
    assert calls()["MPI_Sendrecv"] == (2 * steps, 2 * sent, 2 * sent)
    assert calls()["MPI_Irecv"] == (2 * steps, 0, 2 * sent)
    assert messages() == {(0, 1): (2 * steps, 2 * sent), (1, 0): (2 * steps, 2 * sent)}
    run(REPORT, "--export", "sqlite", "-o", "run.db")
    pairs = sqlite3.connect("run.db").execute(
        "SELECT s.tag, s.bytes_sent, r.bytes_received FROM event_messages "
        "JOIN event_operations s ON s.id = send JOIN event_operations r ON r.id = receive "
        "WHERE s.call IS NOT NULL AND r.call IS NOT NULL").fetchall()
    assert [pair for pair in pairs if pair[1] != pair[2]] == []
    # A tag other than 0 is the step's number, from 1.
    listed = {tag for tag, _, _ in pairs}
    assert len(listed) < 0.9 * steps and max(listed) > len(listed) + 10


def test_twenty_million_empty_polls_make_a_small_file():
    run(RUN, *scenario("poll_in_vain", 20_000_000, ranks=1))
    assert calls()["MPI_Iprobe"] == (20_000_000, 0, 0)
    assert record_files()[0].stat().st_size < 100_000


def test_pcontrol_opens_and_closes_the_window(mpi):
    run(RUN, "--capture-range", "pcontrol", *scenario("steered", mpi=mpi))
    assert calls()["MPI_Send"] == (50, 2 * (20 * 8 + 5 * 16), 0)
    assert "MPI_Init_thread" not in calls()
    assert seconds_in("before_window") == 0
    assert seconds_in("in_window") == approx(0.4, rel=0.2)
    assert len(arrows(trace())) == 50
    # Each waits for another thread to open or close the window, which no machine does in 200 ns.
    assert row(table("mpi"), name="MPI_Pcontrol", calls=2 * 4)["min_ns"] > 200


def test_pcontrol_means_nothing_unless_asked():
    run(RUN, *scenario("steered"))
    assert calls()["MPI_Send"][0] == 2 * (10 + 20 + 7 + 5)


def test_delay_and_duration():
    run(RUN, "--delay", "0.6", "--duration", "300ms", PROCESS, "by_the_clock")
    assert seconds_in("first_part") == 0
    assert seconds_in("second_part") > 0
    # The program runs for 1.5 s, so without the window's end this would be 0.9 s.
    assert 0 < table("threads")[0]["wall_ns"] < 0.8e9


def test_ranks(mpi):
    run(RUN, "--ranks", "1,3", *scenario("ring", 10, ranks=4, mpi=mpi))
    assert sorted(process["rank"] for process in table("health")) == [1, 3]
    assert messages() == {(1, 2): (10, 80), (3, 0): (10, 80)}
    assert "2 of 4" in run(REPORT).stdout


def test_ranks_where_only_mpi_init_tells_the_rank():
    run(RUN, "--ranks", "5", scenario("ring", 10, mpi="mpich")[3], "ring", 10)
    assert record_files() == []


def test_without_mpi_tracing_ranks_are_still_known():
    run(RUN, "-t", "none", *scenario("steered"))
    assert table("mpi") == []
    assert row(table("health"), rank=1)["samples"] > 0
