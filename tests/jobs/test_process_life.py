"""Threads, forks, execs and descriptors."""

import os
import re
from pathlib import Path

import pytest
from pytest import approx

from jobs import (LIBRARY, OUT, PROCESS, PROGRAMS, RUN, calls, limited, record_files, row, run,
                  scenario, seconds_in, table, warnings)


def test_the_program_sees_only_the_names_that_we_hide():
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", LIBRARY).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    script = """if True:
        import ctypes
        everything = ctypes.CDLL(None)
        print([hasattr(everything, name) for name in
               ["MPI_Send", "ZSTD_compress2", "_Unwind_Backtrace", "_Znwm", "hpcprof_start"]])
    """
    assert run(RUN, "/usr/bin/python3", "-c", script).stdout == f"{[False] * 5}\n"


def test_a_process_loads_no_other_library_for_us():
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", LIBRARY.parent /
                                               "hpcprof/libhpcprof-core.so").stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_a_sleep_from_the_start_is_counted_whole():
    run(RUN, "-F", 10, "sleep", "0.12")  # The recording thread rests for the first 20 ms.
    (thread,) = table("threads")
    assert thread["blocked_ns"] >= 0.115e9


def test_inherited_signals_stay_ignored_and_pending():
    script = """if True:
        import os, signal, sys
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        os.execvp(sys.argv[1], sys.argv[1:])
    """
    show = ["grep", "-E", "ShdPnd|SigIgn", "/proc/self/status"]
    alone, ours = (run("/usr/bin/python3", "-c", script, *tool, *show).stdout.split()
                   for tool in ([], ["env", f"LD_PRELOAD={LIBRARY}"]))
    assert ours == alone and int(alone[1], 16) == 1 << 9 and int(alone[3], 16) & 1


def test_short_processes_leave_no_file():
    assert run(RUN, "sh", "-c", "cat; exit 37", stdin="through", status=37).stdout == "through"
    assert len(record_files()) == 0 or all(p["wall_ns"] >= 1e8 for p in table("health"))


def test_a_fork_writes_no_record_twice(mpi):
    run(RUN, *scenario("forks", ranks=1, mpi=mpi))
    assert calls()["MPI_Allreduce"] == (200, 800, 800)
    ends = [(p["rank"], p["end"]) for p in table("health") if "forks" in p["command"]]
    assert sorted(ends, key=str) == [(0, "exit"), (None, "exec"), (None, "exit")]
    assert seconds_in("in_window") == approx(0.3, rel=0.25)


def test_a_large_process_forks_while_sampled_fast(sampler):
    done = run(RUN, "--sampler", sampler, "-F", 1000, PROCESS, "fork_when_large")
    assert done.stdout.startswith("ms_per_fork")


def test_recording_goes_on_after_a_failed_exec_and_through_a_real_one():
    run(RUN, PROCESS, "fail_then_exec", PROCESS)
    first, second = row(table("health"), end="exec"), row(table("health"), end="exit")
    assert first["pid"] == second["pid"]
    assert seconds_in("first_part") == approx(0.6, rel=0.2)


def test_chdir_and_clearenv():
    run(PROCESS, "wander", LD_PRELOAD=LIBRARY, HPCPROF_OUTPUT=OUT)
    assert seconds_in("first_part") == approx(0.3, rel=0.2)


def test_the_process_ends_with_its_last_thread():
    run(RUN, PROCESS, "main_leaves_first")
    assert table("health")[0]["end"] == "exit"
    assert seconds_in("first_part") == approx(0.2, rel=0.25)


@pytest.mark.parametrize("refused", ["nothing", "perf", "close_range", "close_range,unshare"])
@pytest.mark.parametrize("name", ["reuse_descriptors", "without_standard_descriptors"])
def test_descriptors_are_all_the_programs(name, refused):
    run(PROGRAMS / "refuse", refused, RUN, PROCESS, name, PROCESS)
    assert [Path(f"own.{fd}").read_text() for fd in range(41)] == ["mine"] * 41
    assert row(table("health"), end="exit")["dropped"] == 0
    assert seconds_in("second_part") == approx(0.7, rel=0.2)


def test_a_program_that_blocks_often_and_has_no_stderr_is_recorded_to_its_end():
    """The number of stderr is then free for the recorder's own files, in any order."""
    for _ in range(4):
        run(RUN, "sh", "-c", 'exec "$0" compute_and_nap 0.002 40 <&- >&- 2>&-',
            PROGRAMS / "wall_time")
        # On a slow host the shell lives long enough to leave a file too.
        assert [p["end"] for p in table("health") if p["end"] != "exec"] == ["exit"]


def test_twenty_thousand_short_threads():
    peak_kib = int(run(*limited("-n 256", RUN, PROCESS, "short_threads", 20000)).stdout)
    assert peak_kib < 20000 * 4  # Less than a page is kept for each.
    assert seconds_in("first_part") == approx(0.2, rel=0.25)
    assert len(table("threads")) == 20001


@pytest.mark.parametrize("limits", ["-l 64", "-n 256"])
def test_a_thousand_live_threads(limits):
    run(*limited(limits, RUN, PROCESS, "live_threads"))
    assert seconds_in("first_part") == approx(0.2, rel=0.25)
    assert table("health")[0]["end"] == "exit"


def test_threads_without_a_ticker_are_counted():
    run(*limited("-n 64 -i 0", RUN, PROCESS, "live_threads"))
    (count,) = re.findall(r"([\d,]+) threads were not sampled", str(table("health")[0]["notices"]))
    assert 1001 - 64 <= int(count.replace(",", "")) <= 1001 - 32


def test_threads_get_no_malloc_arena_from_us():
    assert int(run(RUN, PROCESS, "idle_threads").stdout) < 64


def test_a_program_that_uses_all_its_memory_runs_on():
    # To write so long a command, the recorder needs more memory than it starts with.
    (line,) = warnings(run(RUN, PROCESS, "use_all_memory", "x" * 60_000))
    assert "ran out of memory" in line
    assert table("health")[0]["end"] == "cut"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give up its rights")
def test_a_process_can_drop_its_privileges():
    done = run(RUN, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "id", "-u")
    assert done.stdout == "65534\n"


def test_a_process_can_enter_a_user_namespace():
    if run(PROCESS, "enter_namespace", status=None).returncode != 0:
        pytest.skip("this machine allows no user namespaces")
    run(RUN, PROCESS, "enter_namespace")
    assert seconds_in("first_part") + seconds_in("second_part") == approx(0.35, rel=0.25)


@pytest.mark.parametrize("kind", ["address", "thread"])
def test_a_program_built_with_a_sanitizer(kind):
    run("setarch", "-R", RUN, PROGRAMS / f"sanitized_{kind}", "two_parts")
    assert row(table("health"), end="exit")["samples"] > 0
