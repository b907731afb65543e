"""How processes end, and what the report says of it."""

import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest
from pytest import approx

from jobs import (BUILD, OUT, PROGRAMS, REPORT, RUN, line_of, notices, record_files, row, run, runs,
                  scenario, seconds_in, start, table, wait_until)

ENDINGS = PROGRAMS / "ending_scenarios"


@pytest.fixture(autouse=True)
def without_core_dumps():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def waiting_job(*options):
    job = start(RUN, *options, ENDINGS, "await_signal")
    assert wait_until(lambda: Path("ready").exists() and record_files(), job)
    return job


def end_of_run():
    (only,) = runs()
    return only["end"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGXCPU, signal.SIGSEGV])
def test_a_signal_from_outside_is_a_kill_and_loses_nothing(number):
    job = waiting_job()
    job.send_signal(number)
    assert job.wait() == -number
    row(table("health"), end="cut", cause="killed", signal=number.name, notices=[])
    assert seconds_in("work") == approx(0.3, rel=0.2)
    assert end_of_run() == f"killed by {number.name}"


def test_a_signal_that_only_a_wait_unblocks():
    run(RUN, ENDINGS, "suspend", status=-signal.SIGTERM)
    assert seconds_in("work") == approx(0.3, rel=0.2)


@pytest.mark.parametrize("options", [[], ["-F", 0], ["--roofline"]])
@pytest.mark.parametrize("handler, status", [
    ("none", -signal.SIGSEGV), ("raises", -signal.SIGSEGV), ("returns", -signal.SIGSEGV),
    ("aborts", -signal.SIGABRT), ("exits", 174)])
def test_a_crash_has_its_signal_and_stack(handler, status, options):
    run(RUN, *options, ENDINGS, "fault", handler, status=status)
    process = row(table("health"), cause="crash", signal="SIGSEGV")
    fault = f"store_through_null ({line_of('ending_scenarios.c', 'The faulting line')})"
    assert process["stack"][-1] == fault and process["stack"][-2].startswith("fault (")
    overview = run(REPORT).stdout
    assert "crashed with SIGSEGV" in overview and fault in overview


def test_abort_ends_a_process_whose_handler_returns():
    run(RUN, ENDINGS, "abort_past_handler", status=-signal.SIGABRT)
    stack = row(table("health"), cause="crash", signal="SIGABRT")["stack"]
    assert any(frame.startswith("abort_past_handler (") for frame in stack)
    assert seconds_in("work") == approx(0.3, rel=0.2)


def test_signals_that_a_process_outlives_are_no_crash():
    run(RUN, ENDINGS, "outlive_crashes")
    row(table("health"), end="exit", cause=None, signal=None, stack=None)
    assert seconds_in("work") == approx(0.3, rel=0.2)


def test_a_stack_overflow_is_one_line():
    run("prlimit", "--stack=8000000", RUN, ENDINGS, "overflow_stack", status=-signal.SIGSEGV)
    assert row(table("health"), cause="crash")["stack"][-1].startswith("descend (")
    assert run(REPORT).stdout.count("descend (") <= 2


def test_another_thread_cannot_exit_before_a_crash():
    run(RUN, ENDINGS, "exit_beside_crash", status=-signal.SIGSEGV)


def test_the_rank_that_crashed_decides(mpi):
    run(RUN, *scenario("crash_in_one_rank", mpi=mpi), status=None)
    assert end_of_run() == "rank 1 crashed with SIGSEGV"
    assert row(table("health"), rank=1)["stack"][-1].startswith("crash_in_one_rank (")


@pytest.mark.parametrize("name, status", [("heap_error", 3), ("fork_inside_malloc", 0)])
def test_a_handler_that_interrupts_malloc(name, status):
    run(ENDINGS, name, status=status)
    run(RUN, ENDINGS, name, status=status)


def test_the_program_sees_its_own_actions():
    run(ENDINGS, "see_own_actions")
    run(RUN, ENDINGS, "see_own_actions")
    run(RUN, "--roofline", ENDINGS, "see_own_actions")


def test_a_running_job_is_told_from_a_dead_one():
    job = waiting_job()
    try:
        assert wait_until(lambda: "still running" in run(REPORT, status=None).stdout, job)
        row(table("health"), end="cut", cause="running")
        assert end_of_run() == "still running"
    finally:
        job.kill()
        job.wait()
    row(table("health"), end="cut", cause="gone")
    assert "still running" not in run(REPORT).stdout


def test_a_parent_knows_a_raw_exit_from_a_kill():
    run(RUN, "sh", "-c", f"{ENDINGS} raw_exit; {PROGRAMS}/process_scenarios crash; true")
    processes = table("health")
    row(processes, command=f"{ENDINGS} raw_exit", end="exit", exit_code=5, cause=None)
    row(processes, end="cut", cause="killed", signal="SIGKILL")
    assert end_of_run() == "ended normally"


def test_so_does_hpcprof_run_where_it_is_the_parent():
    run(RUN, "--stats", ENDINGS, "raw_exit", status=5)
    assert end_of_run().endswith("exited with 5")
    assert "raw system call" in notices() and "damaged" not in notices()


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_a_go_program_ends_normally():
    Path("main.go").write_text('package main\nimport "C"\nimport "time"\n'
                               "func main() { time.Sleep(300 * time.Millisecond) }\n")
    run("go", "build", "main.go", GOCACHE=BUILD / "go-cache", CGO_ENABLED=1)
    run(RUN, "./main")
    assert end_of_run() == "ended normally"


def test_a_pool_ends_its_workers_with_nothing_lost():
    Path("pool.py").write_text("""if True:
        import multiprocessing, time
        def task(k):
            end = time.thread_time() + 0.25
            while (left := end - time.thread_time()) > 0:  # Seldom, as in programs/cpu_span.h.
                due = time.monotonic() + left
                while time.monotonic() < due:
                    sum(range(50000))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(task, range(4), 1)
    """)
    run(RUN, "/usr/bin/python3", "pool.py")
    assert seconds_in("task") == approx(1, rel=0.1)
    assert end_of_run() == "ended normally"


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
@pytest.mark.parametrize("threads, count", [(0, 0), (1, 1)])
def test_python_warns_at_a_fork_only_of_its_own_threads(version, threads, count):
    python = BUILD / f"python/{version}/bin/python3"
    if not python.exists():
        pytest.skip(f"Python {version} is not installed")
    script = f"""if True:
        import ctypes, os, time
        libc = ctypes.CDLL(None)
        for _ in range({threads}):
            libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
        time.sleep(0.2)
        if os.fork() == 0:
            os._exit(0)
    """
    assert run(RUN, python, "-c", script).stderr.count("is multi-threaded") == count


def test_children_without_a_file_have_their_cpu_time():
    run(RUN, ENDINGS, "brief_children")
    parent, *children = table("health")
    # On a busy machine some of the brief ones last long enough for a file.
    brief = 41 - len(children)
    assert brief * 0.01e9 <= parent["unrecorded_children_ns"] <= brief * 0.02e9
    assert ("child processes left no file" in notices()) == (brief >= 5)


def test_recording_goes_on_when_its_directory_is_deleted():
    job = waiting_job()
    shutil.move(OUT, "old")
    shutil.rmtree("old")
    assert wait_until(record_files, job)
    job.terminate()
    (line,) = job.communicate()[1].splitlines()
    assert "was deleted" in line
    assert row(table("health"), signal="SIGTERM")["notices"] == []
    assert seconds_in("work") == approx(0.3, rel=0.2)


def test_a_thread_that_kills_its_process_goes_no_further():
    assert run(RUN, ENDINGS, "kill_from_a_thread", status=-signal.SIGTERM).stdout == ""


@pytest.mark.parametrize("binding", ["RTLD_LAZY", "RTLD_NOW"])
def test_a_deep_bound_library_sees_the_default_action(binding):
    script = f"""if True:
        import ctypes, os
        libc = ctypes.CDLL(None)
        libc.dlopen.restype = ctypes.c_void_p
        handle = libc.dlopen(b"{PROGRAMS}/libchaining_handler.so", os.{binding} | os.RTLD_DEEPBIND)
        print(ctypes.CDLL(None, handle=handle).take_signal())
    """
    assert run(RUN, sys.executable, "-c", script).stdout == "1\n"


@pytest.mark.parametrize("options", [[], ["--roofline"]])
@pytest.mark.parametrize("handler", ["none", "exits"])
def test_a_crash_in_a_thread_that_blocks_every_signal(handler, options):
    run(ENDINGS, "masked_fault", handler, status=-signal.SIGSEGV)
    run(RUN, *options, ENDINGS, "masked_fault", handler, status=-signal.SIGSEGV)
    process = row(table("health"), cause="crash", signal="SIGSEGV")
    assert process["stack"][-1].startswith("store_through_null (")
    assert seconds_in("work") == approx(0.3, rel=0.2)


def test_a_fault_that_the_mask_spares_reaches_its_handler():
    for profiler in ([], [RUN]):
        run(*profiler, ENDINGS, "spared_fault", "exits", status=174)


@pytest.mark.parametrize("how", ["raise", "kill"])
def test_a_fault_signal_that_is_sent_stays_blocked(how):
    for profiler in ([], [RUN]):
        run(*profiler, ENDINGS, "masked_sent_fault", how)


@pytest.mark.parametrize("where, status", [("null", -signal.SIGSEGV), ("heap", 174)])
def test_a_call_through_a_wild_pointer_has_its_caller(where, status):
    run(RUN, ENDINGS, "call_wild_pointer", where, status=status)
    stack = row(table("health"), cause="crash", signal="SIGSEGV")["stack"]
    assert stack[-2] == f"call_wild_pointer ({line_of('ending_scenarios.c', 'the wild call')})"
    assert any(frame.startswith("main (") for frame in stack)
