"""Waits beyond messages and plain collectives, checked against the timeline of the same run."""

import pytest
from pytest import approx

from jobs import MPIS, PROGRAMS, REPORT, RUN, SOURCE, mpirun, row, run, table, trace

LINES = (SOURCE / "tests/jobs/programs/synchronising.c").read_text().splitlines()


def record(name, mpi, **keywords):
    run(RUN, *mpirun(3, mpi), PROGRAMS / f"synchronising.{mpi}", name, **keywords)


def notices_on_waits():
    return run(REPORT, "-r", "waits").stderr


def is_marked(location, mark):
    file, line = location.rsplit(":", 1)
    return file.endswith("synchronising.c") and mark in LINES[int(line) - 1]


def marked_calls(events, rank, mark):
    (pid,) = [e["pid"] for e in events
              if e["name"] == "process_name" and e["args"]["name"].startswith(f"rank {rank} ")]
    return [(1000 * e["ts"], 1000 * (e["ts"] + e["dur"])) for e in events
            if e["pid"] == pid and e.get("cat") == "mpi" and e["ph"] == "X"
            and is_marked(e["args"]["location"], mark)]


KINDS = {"neighbours": "collective", "persistent": "collective", "from_group": "collective",
         "fence": "collective", "file": "collective", "late_post": "one_sided",
         "late_complete": "one_sided", "held_lock": "one_sided", "sparse": "collective",
         "two_probes": "late_sender", "bridge": "collective", "exchange": "late_sender"}
# Open MPI 4 lacks the first two, and holds every rank in the third.
ONLY_MPICH = ("persistent", "exchange", "sparse")


@pytest.mark.parametrize("name, kind, mpi", [
    (name, kind, mpi) for name, kind in KINDS.items() for mpi in MPIS
    if mpi == "mpich" or name not in ONLY_MPICH])
def test_a_wait_lasts_until_the_late_rank_comes(name, kind, mpi):
    record(name, mpi)
    events = trace()
    ((came, _),) = marked_calls(events, 2, "LATE(")
    calls = marked_calls(events, 0, "HELD(")
    (held,) = [came - begin for begin, end in calls if begin < came <= end]
    waits = [w for w in table("waits")
             if w["waiting_rank"] == 0 and is_marked(w["location"], "HELD(")]
    assert {(w["kind"], w["causing_rank"]) for w in waits} == {(kind, 2)}
    assert sum(w["wait_ns"] for w in waits) == approx(held, abs=10)
    # The holder's own MPI_Win_lock may wait for the target.
    assert name == "held_lock" or "in no wait" not in notices_on_waits()


@pytest.mark.parametrize("name, call", [("freed_after_cancel", "MPI_Recv"),
                                        ("all_locked", "MPI_Win_lock")])
def test_a_wait_for_an_unknown_partner_gets_a_notice_and_no_row(name, call):
    record(name, "openmpi")
    assert not [w for w in table("waits") if is_marked(w["location"], "HELD(")]
    assert f"above all in {call} " in notices_on_waits()


def test_a_rank_that_is_only_queued_for_a_lock_is_not_blamed(mpi):
    record("absent_target", mpi, OMPI_MCA_osc="pt2pt")
    in_epochs = sum(r["total_ns"] for r in table("mpi") if r["name"].endswith("lock"))
    assert sum(w["wait_ns"] for w in table("waits") if w["kind"] == "one_sided") < in_epochs / 4


def test_the_time_after_a_rank_has_died_is_not_its_lateness():
    record("deserted", "openmpi", status=None)
    assert "[process ended]" in {w["cause_function"] for w in table("waits")}
    assert "[process ended]" not in {step["name"] for step in table("critical_path")}


def test_calls_that_never_ended_wait_for_the_rank_that_never_came(mpi):
    record("aborted", mpi, status=None)
    for rank, call, kind in ((0, "MPI_Recv", "late_sender"), (1, "MPI_Barrier", "collective")):
        waits = [w for w in table("waits") if (w["waiting_rank"], w["name"]) == (rank, call)]
        assert {w["kind"] for w in waits} == {kind}
        assert {w["causing_rank"] for w in waits} == {2}
        open_ns = row(table("open_calls"), rank=rank)["open_ns"]
        assert sum(w["wait_ns"] for w in waits) == open_ns
        assert row(table("mpi", "--ranks", rank), name=call)["total_ns"] == open_ns
