"""-t osrt. The expected numbers are the sums of what os_scenarios.c asks for."""

import json
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

from jobs import (LIBRARY, OUT, PROGRAMS, REPORT, RUN, line_of, notices, row, run, scenario, slices,
                  table, trace)
from perfetto import needs_perfetto, query

PLAIN = PROGRAMS / "os_scenarios"
FORTIFIED = PROGRAMS / "os_scenarios_fortified"
both_builds = pytest.mark.parametrize("program", [PLAIN, FORTIFIED], ids=["plain", "fortified"])


def record(*command):
    return run(RUN, "-t", "osrt", *command)


def os_calls():
    return {r["name"]: (r["calls"], r["bytes_read"], r["bytes_written"]) for r in table("osrt")}


def files():
    """(opens, bytes read, bytes written) by name."""
    return {r["name"].removeprefix(f"{Path.cwd()}/"):
            (r["opens"], r["bytes_read"], r["bytes_written"]) for r in table("files")}


def test_the_fortified_program_calls_the_other_names():
    names = run("nm", "-D", "-u", "--without-symbol-versions", FORTIFIED).stdout.split()
    assert {"open64", "__open64_2", "__read_chk", "__pread64_chk", "pwrite64", "fopen64",
            "__fprintf_chk", "__fgets_chk", "__fread_chk", "__ppoll_chk"} <= set(names)


@both_builds
def test_descriptors(program):
    name = 'a "b"\n<&>.dat'
    record(program, "descriptors", name)
    assert os_calls() == {
        "open": (4, 0, 0), "close": (2, 0, 0), "fsync": (1, 0, 0), "write": (6, 0, 3046),
        "pwrite": (1, 0, 200), "pwritev": (1, 0, 30), "read": (1, 3230, 0), "pread": (1, 7, 0),
        "sendfile": (1, 500, 500), "send": (1, 0, 9), "recv": (2, 9, 0)}
    assert files() == {name: (2, 3737, 3230), "copy": (1, 0, 540), "[socket]": (0, 9, 9),
                       "[pipe]": (0, 0, 6)}
    assert (Path(name).stat().st_size, Path("copy").stat().st_size) == (3230, 540)
    site = row(table("osrt_sites"), name="write", calls=3)
    assert site["location"].endswith(line_of("os_scenarios.c", "The first writes"))


@both_builds
def test_streams(program):
    assert record(program, "streams").stdout == "1234\n"
    assert Path("text").read_bytes() == b"12 2.5 1 2 3 4 end\na line\nx" + bytes(40)
    # Inlined code filled one buffer, so that file's bytes are not known.
    assert files() == {"text": (2, 67, 67), "inlined": (1, 0, None), "[pipe]": (0, 0, 5)}
    calls = os_calls()
    assert [calls[name] for name in ("fprintf", "fscanf", "fgets", "getc", "fread")] == [
        (1, 0, 19), (1, 6, 0), (1, 13, 0), (3, 1, 0), (1, 40, 0)]


def test_waits_and_only_contended_locks():
    record(FORTIFIED, "waits")
    sites = table("osrt_sites")
    (lock,) = [r for r in sites if r["name"] == "pthread_mutex_lock" and r["total_ns"] >= 40e6]
    assert lock["calls"] == 1 and lock["location"].endswith(line_of("os_scenarios.c", "It is held"))
    free = line_of("os_scenarios.c", "It is free")
    assert not [r for r in sites if str(r["location"]).endswith(free)]
    totals = table("osrt")
    for name, calls, least_ns in (("usleep", 2, 40e6), ("poll", 1, 10e6), ("ppoll", 1, 1e6),
                                  ("pthread_cond_wait", 1, 1), ("pthread_join", 2, 1)):
        assert row(totals, name=name, calls=calls)["total_ns"] >= least_ns
    summary = row(table("osrt_sum"), Name="usleep")
    assert summary["Num Calls"] == 2 and summary["Min (ns)"] >= 20e6
    assert summary["Med (ns)"] == pytest.approx(summary["Total Time (ns)"] / 2, abs=1)


@pytest.mark.parametrize("traced", ["none", "osrt"])
def test_the_old_condition_variables_pass_by(traced):
    run(RUN, "-t", traced, PLAIN, "old_condition")


def test_calls_in_signal_handlers_are_all_counted():
    calls = int(record("-F", 1000, PLAIN, "handlers").stdout)
    written = files()
    assert written["/dev/null"] == (1, 0, calls)
    assert (written["handler"], written["opened_in_handler"]) == ((1, 0, 3000), (1000, 0, 0))
    assert row(table("health"))["dropped"] == 0


def test_cancellation_and_longjmp_leave_the_rest_exact():
    record(PLAIN, "abandoned")
    calls = os_calls()
    assert (calls["pwrite"], calls["pthread_join"]) == ((20000, 0, 40000), (20, 0, 0))
    assert "read" not in calls


def test_children_do_not_rename_the_parents_files():
    record(PLAIN, "children")
    written = row(table("files"), name=str(Path.cwd() / "parent"))
    assert (written["bytes_written"], written["processes"]) == (22, 2)
    assert Path("parent").stat().st_size == 22 and files()["other"] == (1, 0, 0)


@both_builds
def test_a_name_is_true_whatever_its_path_led_to_before(program):
    Path("tree").mkdir()
    done = record("-o", Path(OUT).resolve(), "env", "-C", "tree", program, "paths")
    names = Counter(done.stdout.splitlines())
    assert len(names) == 8
    assert {r["name"]: r["bytes_written"] for r in table("files")
            if r["bytes_written"] and r["name"] != "[pipe]"} == names


def test_a_change_of_directory_during_an_open_does_not_rename_its_file():
    record("-o", Path(OUT).resolve(), PLAIN, "moved_on")
    assert (files()["pipe"], files()["other/pipe"]) == ((2, 7, 7), (1, 0, 0))


def test_nothing_of_the_profilers_own_is_recorded():
    run(PLAIN, "quiet", PROGRAMS / "libplugin_a.so", LD_PRELOAD=LIBRARY, HPCPROF_TRACE="Syscall",
        HPCPROF_FREQUENCY=1000)
    assert os_calls() == {"usleep": (1, 0, 0)} and files() == {}


def test_off_by_default():
    run(RUN, PLAIN, "quiet", PROGRAMS / "libplugin_a.so")
    done = run(REPORT, "-r", "files")
    assert "record with --trace osrt" in done.stdout + done.stderr
    assert "operating system" not in run(REPORT).stdout


def test_short_calls_are_counted_and_not_listed():
    record(PLAIN, "log_lines", "buffered")
    events = trace()
    listed = slices(events, "fwrite")
    folded = [e["args"] for e in events if e["name"] == "fwrite (not listed)"]
    assert all(e["dur"] >= 10 for e in listed) and folded
    assert len(listed) + sum(args["calls"] for args in folded) == 100000
    assert 16 * len(listed) + sum(args["bytes"] for args in folded) == 1600000


def test_totals_stay_exact_past_the_size_limit():
    record("--threshold", "0", "--max-size", "16K", PLAIN, "log_lines", "buffered")
    assert files()["log"] == (1, 0, 1600000) and os_calls()["fwrite"][0] == 100000
    assert row(table("health"))["file_bytes"] <= 20 << 10


def test_endless_threads_and_files_are_merged_within_the_size_limit():
    record("--max-size", "64K", PLAIN, "threads_and_files", 2000)
    assert row(table("health"))["file_bytes"] <= 64 << 10
    assert os_calls()["write"] == (2000, 0, 20_000)
    written = files()
    assert written.pop("[other]") == (2000 - len(written), 0, 10 * (2000 - len(written)))
    assert set(written.values()) == {(1, 0, 10)}
    threads = table("threads")
    assert row(threads, name="[other threads]")["tid"] is None
    assert row(table("resources"))["threads"] == 2001
    assert f"{2001 - len(threads) + 1:,} short threads are counted together" in notices()


def test_every_export_has_the_slices():
    # Without samples: otf2-print shows a sampled frame of `write` as it does a call.
    record("-F", "0", "--threshold", "0", PLAIN, "descriptors", "data")
    path = str(Path.cwd() / "data")
    first = slices(trace(), "write")[0]
    assert (first["cat"], first["args"]["file"], first["args"]["bytes"]) == ("osrt", path, 1000)

    run(REPORT, "--export", "sqlite", "-o", "run.sqlite")
    assert sqlite3.connect("run.sqlite").execute(
        "SELECT count(*), sum(bytes_written) FROM event_files f JOIN event_calls c ON c.id = call "
        "JOIN event_sites s ON s.id = site WHERE kind = 'osrt' AND s.name = 'write' "
        "AND f.name = ?", [path]).fetchall() == [(4, 3000)]

    run(REPORT, "--export", "otf2", "-o", "otf2")
    lines = run("otf2-print", *Path("otf2").glob("*.otf2")).stdout.splitlines()
    assert sum(line.startswith("ENTER") and '"write"' in line for line in lines) == 6

    overview = run(REPORT).stdout
    assert "Calls of the operating system" in overview and "Files" in overview


@needs_perfetto
def test_perfetto_has_them_too():
    record("--threshold", "0", PLAIN, "descriptors", "data")
    run(REPORT, "--export", "perfetto", "-o", "t.pftrace")
    (rows,) = query("t.pftrace", ("category, extract_arg(arg_set_id,'debug.bytes')",
                                  "slice where name = 'write' and category != 'cpu'"))
    assert rows == [("osrt", size) for size in ("0", "1000", "1000", "1000", "40", "6")]


def test_two_runs_are_compared():
    run(RUN, "-t", "osrt", "-o", "base", "sleep", "0.001")
    record("sleep", "0.3")
    changes = json.loads(run(REPORT, OUT, "--diff", "base", "-f", "json").stdout)["tables"]
    assert changes["diff_osrt"][0]["name"] == "nanosleep"


def test_beside_mpi():
    run(RUN, "-t", "mpi,osrt", *scenario("ring", 10))
    assert {r["rank"] for r in table("osrt", "--by-rank")} == {0, 1}
    assert not [r for r in table("osrt_sites") if "hpcprof" in str(r["module"])]
    assert not [r for r in table("files") if OUT in r["name"]]


def tiny_findings():
    return [r for r in table("findings") if r["kind"] == "tiny_io"]


@pytest.mark.parametrize("how, marker", [("direct", "A tiny write"), ("flushed", "A needless")])
def test_tiny_writes_are_found(how, marker):
    record(PLAIN, "log_lines", how)
    (finding,) = tiny_findings()
    assert finding["location"].endswith(line_of("os_scenarios.c", marker))
    assert "100,000" in finding["message"] and "16 B" in finding["message"]
    assert str(Path.cwd() / "log") in finding["message"]


def test_buffered_writes_are_no_finding():
    record(PLAIN, "log_lines", "buffered")
    assert tiny_findings() == []
