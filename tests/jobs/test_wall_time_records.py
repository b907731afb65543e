"""Samples in the kernel and off the CPU, and last stacks, as the record files have them.

Sleeps and CPU time are planted, and load changes neither. It adds only time waiting for a core.
"""

import bisect
import os
import re
import signal
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from pytest import approx

from jobs import PROGRAMS, REPORT, RUN, SOURCE, record_files, run, start, wait_until

PROGRAM = PROGRAMS / "wall_time"
USER, SYSTEM_CALL, FAULT, BLOCKED, RUNNABLE, STOPPED = range(6)
OTHER, SLEEP, IO, LOCK = range(4)
PYTHON_MODULE = 65535


class Recording:
    """One file. A stack is the program's and Python's functions in it, outermost first."""

    def __init__(self, path=None):
        (path,) = [path] if path else record_files()
        self.records = defaultdict(list)
        for line in run(REPORT, "--dump", path).stdout.splitlines():
            fields = {key: text[1:-1] if text[0] == '"' else int(text, 0) for key, text
                      in re.findall(r'(\w+)=("[^"]*"|0x\w+|\d+)', line)}
            self.records[line.split()[0]].append(fields)
        self.by_id = {kind: {r["id"]: r for r in self.records[kind]}
                      for kind in ("frame", "module", "blocker", "python_function")}
        symbols = [line.split() for line in run("nm", "-n", PROGRAM).stdout.splitlines()]
        self.symbols = [(int(s[0], 16), s[2]) for s in symbols if s[1] in "tT"]
        period = self.records["process"][0]["period_ns"] / 1e9
        self.samples = [
            (self.stack(r["frame"]), r["state"], self.by_id["blocker"].get(r.get("blocker")),
             r["periods"] * period if "periods" in r else r["length_us"] / 1e6)
            for kind in ("sample", "sample_total", "off_cpu_sample", "off_cpu_total")
            for r in self.records[kind]]
        self.threads = {r["thread"]: r for r in self.records["thread_time"]}
        self.coverage = self.records["coverage"][-1]

    def stack(self, frame):
        names = []
        while frame > 1:
            record = self.by_id["frame"][frame]
            if record["module"] == PYTHON_MODULE:
                names.append(self.by_id["python_function"][record["address"] >> 24]["name"])
            elif self.by_id["module"].get(record["module"], {}).get("path") == str(PROGRAM):
                after = bisect.bisect(self.symbols, (record["address"], "~"))
                names.append(self.symbols[after - 1][1].split(".")[0])
            frame -= record["distance"]
        return tuple(names + ["[cut]"] * frame)[::-1]

    def seconds(self, function, *states):
        return sum(length for stack, state, _, length in self.samples
                   if state in states and function in (None, *stack))

    def blocker(self, function):
        lengths = Counter()
        for stack, _, blocker, length in self.samples:
            if blocker and function in stack:
                lengths[blocker["kind"], blocker["call"], blocker["file"]] += length
        return lengths.most_common(1)[0][0]


@pytest.mark.parametrize("choice", ["auto", "perf"])
def test_each_state_reaches_its_stack(choice):
    run(RUN, "--sampler", choice, PROGRAM, "every_state", 0.15, 2, "token=hunter2")
    found = Recording()
    assert found.coverage["kernel"] and found.coverage["off_cpu"]
    for function, states in {"compute": [USER], "copy_bytes": [USER], "nap": [BLOCKED],
                             "await_input": [BLOCKED], "raw_futex": [BLOCKED],
                             "read_in_kernel": [SYSTEM_CALL],
                             "touch_pages": [USER, SYSTEM_CALL, FAULT]}.items():
        assert found.seconds(function, *states) == approx(0.3, rel=0.4), function
    assert found.seconds("touch_pages", FAULT) > 0.08
    assert found.seconds("copy_bytes", FAULT) < 0.03
    assert found.seconds("compute", BLOCKED) == 0
    assert found.blocker("nap") == (SLEEP, "clock_nanosleep", "")
    assert found.blocker("raw_futex") == (LOCK, "futex", "")
    kind, call, file = found.blocker("await_input")
    assert (kind, call) == (IO, "read") and file.startswith(f"{Path.cwd()}/token=")
    assert "hunter2" not in file
    main = found.threads[1]
    parts = sum(main[f"{part}_ns"] for part in ("user", "kernel", "blocked", "runnable", "stopped"))
    assert 0.8 * main["wall_ns"] < parts <= main["wall_ns"]
    assert main["blocked_ns"] == approx(0.9e9, rel=0.25)


def test_short_blocks_are_sampled():
    run(RUN, PROGRAM, "compute_and_nap", 0.002, 400)
    found = Recording()
    assert found.seconds("nap", BLOCKED) == approx(found.threads[1]["blocked_ns"] / 1e9, rel=0.35)
    assert found.seconds("compute", BLOCKED) == 0


def test_frames_that_need_a_frame_pointer_get_their_own_callers():
    run(RUN, PROGRAM, "frames", 0.2, 1)
    stacks = {stack[stack.index("take_turns") + 1:] if "take_turns" in stack else stack
              for stack, state, _, length in Recording().samples
              if state == BLOCKED and length > 0.01}
    assert stacks == {("deep_caller", "from_deep", "with_alloca"), ("from_shallow", "with_alloca"),
                      ("with_aligned",), ("both_caller", "with_both"), ("unoptimised",)}


def test_a_thread_that_runs_between_the_kernels_ticks_is_sampled():
    run(RUN, PROGRAM, "in_step", 0.0005, 800)
    assert Recording().seconds("compute", USER) == approx(0.4, rel=0.5)


@pytest.mark.parametrize("choice", ["timer", "perf"])
def test_ticks_do_not_end_waits_in_io_uring(choice):
    run("cc", "-O2", "-pthread", SOURCE / "tests/jobs/programs/ring_waits.c", "-o", "ring_waits")
    interrupted = run(RUN, "--sampler", choice, "./ring_waits").stdout
    if interrupted == "unavailable\n":
        pytest.skip("the kernel refuses io_uring")
    assert interrupted == "0\n"


def test_python_sleeps_and_locks():
    Path("waits.py").write_text("import threading, time\n"
                                "lock = threading.Lock()\n"
                                "def take():\n    lock.acquire()\n"
                                "def doze():\n    time.sleep(0.6)\n"
                                "lock.acquire()\n"
                                "threading.Thread(target=take).start()\n"
                                "doze()\n"
                                "lock.release()\n")
    run(RUN, "/usr/bin/python3", "waits.py")
    found = Recording()
    assert found.seconds("doze", BLOCKED) == approx(0.6, rel=0.25)
    assert found.seconds("take", BLOCKED) == approx(0.6, rel=0.25)
    assert (found.blocker("doze")[0], found.blocker("take")[0]) == (SLEEP, LOCK)


def test_a_killed_process_has_each_threads_last_stack():
    process = start(RUN, PROGRAM, "hang", 100, 1)
    try:
        def has_settled():
            dump = run(REPORT, "--dump", *record_files(), status=None).stdout
            return dump.count(" unix_offset_ns=") > 2
        assert wait_until(has_settled, process)
        pid = Recording().records["process"][0]["pid"]
        os.kill(pid, signal.SIGKILL)
    finally:
        process.kill()
        process.communicate()
    found = Recording()
    last = {r["thread"]: r for r in found.records["last_stack"]}
    by_function = {found.stack(r["frame"])[-1]: r for r in last.values()}
    assert by_function.keys() == {"nap", "await_lock", "spin_forever"}
    assert by_function["spin_forever"]["state"] in (USER, SYSTEM_CALL, RUNNABLE)
    end_ns = found.records["status"][-1]["time_ns"]
    for function in ("nap", "await_lock"):
        assert by_function[function]["state"] == BLOCKED
        assert end_ns - by_function[function]["since_ns"] > 0.4e9


def test_threads_that_only_sleep_add_nothing_to_a_flush():
    run(RUN, PROGRAM, "sleepers", 2.2, 300)
    found = Recording()
    assert len(found.records["status"]) >= 5
    assert len(found.records["last_stack"]) < 300 * 2.5  # As it falls asleep, and at the end.
    assert found.seconds("await_lock", BLOCKED) > 300 * 2


def test_hundreds_of_sleepers_are_seen_to_move():
    run(RUN, PROGRAM, "changing_sleepers", 1.2, 500)
    assert Recording().seconds("raw_futex", BLOCKED) > 500 * 1.2 / 3


def test_a_suspension_is_neither_blocked_nor_waiting_for_a_core():
    run(RUN, PROGRAM, "suspended", 0.3, 0)
    (found,) = [one for one in map(Recording, record_files()) if len(one.threads) == 2]
    assert found.threads[2]["stopped_ns"] == approx(1e9, rel=0.35)
    assert found.threads[2]["blocked_ns"] < 0.3e9
    assert found.seconds("spin_forever", STOPPED) == approx(1, rel=0.35)


def test_a_window_cuts_a_sleep():
    run(RUN, "--delay", 0.4, "--duration", 0.4, PROGRAM, "sleepers", 1.4, 1)
    found = Recording()
    opened, closed = (window["time_ns"] for window in found.records["window"])
    for function in ("nap", "await_lock"):
        assert found.seconds(function, BLOCKED) == approx((closed - opened) / 1e9, abs=0.05)


def test_samples_past_the_size_limit_stay_in_totals():
    run(RUN, "--max-size", "64K", PROGRAM, "sleepers", 0.8, 700)
    found = Recording()
    assert found.records["off_cpu_total"]
    assert found.seconds("nap", BLOCKED) == approx(0.8, rel=0.3)


def test_a_forked_child_and_what_it_execs_have_their_own():
    run(RUN, PROGRAM, "fork_and_exec", 0.3, 1)
    places = Counter()
    for found in map(Recording, record_files()):
        places[tuple(f for f in ("nap", "raw_futex") if found.seconds(f, BLOCKED) > 0.15)] += 1
    assert places == {("nap",): 2, ("raw_futex",): 1}


def test_threads_may_end_and_unload_code_during_a_walk():
    run(RUN, "-F", 5000, PROGRAM, "churn", 1.5, 0, PROGRAMS / "libnapping.so")
    found = Recording()
    assert all(time["has_ended"] for thread, time in found.threads.items() if thread != 1)
    assert found.seconds("main", BLOCKED) > 0.5


def test_a_process_that_is_not_dumpable_says_so():
    run(RUN, PROGRAM, "undumpable", 0.3, 1)
    found = Recording()
    assert not found.coverage["off_cpu"] and "not dumpable" in found.coverage["why_no_off_cpu"]
    assert found.seconds("compute", USER) == approx(0.3, rel=0.3)


def test_an_old_kernel_gets_no_tick_in_a_system_call(sampler):
    run("setarch", "--uname-2.6", RUN, "--sampler", sampler, PROGRAM, "kernel_in_step", 0.1, 3)
    found = Recording()
    assert not found.coverage["kernel"] and "Linux 5." in found.coverage["why_no_kernel"]
    assert found.seconds("read_in_kernel", USER, SYSTEM_CALL) < 0.1
