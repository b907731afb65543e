"""The stacks of hung and running jobs, the finding `stuck`, and --watch."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from jobs import OUT, PROGRAMS, REPORT, RUN, line_of, mpirun, row, run, start, table, wait_until

HANGS = PROGRAMS / "hangs.openmpi"


@contextmanager
def running(*command):
    """The job is killed on leaving, so its launcher need give no rank time to end."""
    with start("env", "OMPI_MCA_odls_base_sigkill_timeout=0", RUN, *command) as launcher:
        try:
            yield launcher
        finally:
            kill_job(launcher)


def kill_job(launcher):
    if launcher.poll() is not None:
        return
    for process in table("health"):
        with suppress(ProcessLookupError):
            os.kill(process["pid"], signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        launcher.wait(2)
    launcher.kill()


def kill_once_it_stands(*command):
    """Until every thread that waits, and is no idle helper, has been in its place for 2.5 s."""
    def stands():
        time.sleep(0.5)
        report = run(REPORT, "-r", "stacks", "-f", "json", status=None).stdout
        stacks = json.loads(report)["tables"]["stacks"] if report else []
        waiting = [s for s in stacks if s["role"] != "idle" and s["state"] != "running"]
        return waiting and all((s["open_ns"] or 0) > 2.5e9 for s in waiting)

    with running(*command) as launcher:
        assert wait_until(stands, launcher)


def names(stack):
    return [entry.split(" (")[0] for entry in stack["path"]]


def kinds():
    return [finding["kind"] for finding in table("findings")]


def test_a_rank_that_locks_a_mutex_twice():
    # On a busy machine, a rank that yields may run too little to have a sample in its call.
    kill_once_it_stands(*mpirun(4), "--mca", "mpi_yield_when_idle", 0, HANGS, "odd_rank", "lock")
    stacks, line = table("stacks"), line_of("hangs.c", "the second time")
    odd = row(stacks, ranks=[1], role="main")
    assert (odd["state"], odd["blocked_on"], names(odd)[0]) == ("blocked", "lock", "main")
    assert f"lock_twice ({line})" in odd["path"]
    assert names(row(stacks, ranks=[0, 2], role="main"))[-3:] == ["odd_rank", "global_sum",
                                                                  "MPI_Allreduce"]
    assert names(row(stacks, ranks=[3], state="polling"))[-3:] == ["odd_rank", "poll_for_rank_1",
                                                                   "MPI_Test"]
    assert {stack["role"] for stack in stacks[3:]} == {"idle"}
    (finding,) = table("findings")
    assert finding["kind"] == "stuck" and finding["location"].endswith(line)
    assert finding["message"].startswith("Rank 1 is stuck")
    assert "while ranks 0, 2 wait for it in MPI_Allreduce" in finding["message"]


def test_a_rank_that_sleeps_in_a_loop():
    kill_once_it_stands(*mpirun(2), HANGS, "odd_rank", "file")
    message = row(table("findings"), kind="stuck")["message"]
    assert message.startswith("Rank 1 may be stuck: it has been asleep")
    assert "await_file" in message


def test_a_slow_rank_is_not_stuck():
    kill_once_it_stands(*mpirun(2), HANGS, "odd_rank", "work")
    assert "compute" in names(row(table("stacks"), ranks=[1], state="running"))
    assert "stuck" not in kinds()


def test_threads_that_take_each_others_locks():
    kill_once_it_stands(HANGS, "crossed_locks")
    assert sum(s["threads"] for s in table("stacks") if "take_in_order" in names(s)) == 2
    finding = table("findings")[0]
    assert finding["kind"] == "stuck"
    assert finding["location"].endswith(line_of("hangs.c", "the other's"))


def test_python_that_takes_a_lock_twice():
    Path("twice.py").write_text("import threading\n"
                                "def take(lock):\n"
                                "    lock.acquire()\n"
                                "    lock.acquire()\n"
                                "take(threading.Lock())\n")
    kill_once_it_stands("/usr/bin/python3", "twice.py")
    assert "take (twice.py:4)" in row(table("stacks"), role="main")["path"]
    assert row(table("findings"), kind="stuck")["location"].endswith("twice.py:4")


def read_until(descriptor, mark):
    text = b""
    while mark.encode() not in text:
        more = os.read(descriptor, 1 << 16)
        assert more, text
        text += more
    return text.decode()


def test_watch_in_a_pipe_from_before_the_job_until_its_end():
    with start("timeout", 100, REPORT, "--watch") as watcher:
        assert "waiting for the job" in watcher.stderr.readline()
        with running(*mpirun(2), HANGS, "healthy") as launcher:
            first = read_until(watcher.stdout.fileno(), "More: ")
            assert "still running" in first and "Last stacks" in first and "\x1b" not in first
            assert not [f for f in Path(OUT).rglob("*") if f.suffix in (".symbols", ".waits")]
            Path("stop").touch()
            assert launcher.wait(100) == 0
        last = watcher.stdout.read().split("the last report ---")[1]
    assert watcher.returncode == 0
    assert "2 ranks" in last and "ended normally" in last and "Last stacks" not in last


def test_watch_on_a_terminal_ends_with_ctrl_c_or_a_kill_of_the_healthy_job():
    def watch():
        terminal, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 12, 80, 0, 0))
        watcher = subprocess.Popen(["timeout", "100", REPORT, "--watch"], stdout=inner,
                                   stderr=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"})
        os.close(inner)
        screen = read_until(terminal, "leaves the job running]")
        assert screen.startswith("\x1b[H\x1b[J") and screen.count("\n") < 12
        return watcher, terminal

    def has_run_a_while():
        time.sleep(0.5)
        report = run(REPORT, "-r", "mpi", "-f", "json", status=None).stdout
        calls = json.loads(report)["tables"]["mpi"] if report else []
        return sum(call["calls"] for call in calls) > 200

    with running(*mpirun(2), HANGS, "healthy") as launcher:
        assert wait_until(has_run_a_while, launcher)
        watcher, _ = watch()
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(100) in (-signal.SIGINT, 128 + signal.SIGINT)
        assert launcher.poll() is None
        watcher, terminal = watch()
    assert "killed" in read_until(terminal, "More: ")
    assert watcher.wait(100) == 0
    assert not {"stuck", "deadlock"} & set(kinds())
    assert row(table("stacks"), role="idle", blocked_on="sleep")["ranks"] == [0, 1]
