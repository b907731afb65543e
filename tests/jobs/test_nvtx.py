"""NVTX ranges, through the real headers."""

import signal

import pytest
from pytest import approx

from jobs import (LIBRARY, PROGRAMS, REPORT, RUN, mpirun, notices, row, run, seconds_in, slices,
                  table, trace, warnings)

NVTX = PROGRAMS / "nvtx_scenarios"
EARLY = "in a constructor"

pytestmark = pytest.mark.skipif(not NVTX.exists(), reason="built without NVTX's headers")


def counts():
    return {(r["domain"] or "", r["name"]): r["calls"]
            for r in table("ranges") if r["name"] != EARLY}


def test_nested_ranges_and_marks():
    run(RUN, NVTX, "nested")
    assert counts() == {("", "step"): 10, ("", "inner"): 50}
    assert row(table("ranges"), name="step")["total_ns"] >= 10 * 20_000_000
    events = trace()
    steps = slices(events, "step")
    for inner in slices(events, "inner"):
        assert any(s["ts"] <= inner["ts"] and inner["ts"] + inner["dur"] <= s["ts"] + s["dur"]
                   for s in steps)
    assert len([e for e in events if e.get("name") == "here"]) == 10


def test_every_form_of_name_and_range():
    run(RUN, NVTX, "every_form")
    default = ["first", "First", "étape 步 😀", 'a"b\\c\n\ufffd', "", "crossing", "across threads"]
    assert counts() == {("solver", "first"): 1, ("solver", "registered"): 1,
                        **{("", name): 1 for name in default}}
    assert row(table("ranges"), name="across threads")["total_ns"] >= 50_000_000
    row(table("threads"), name="the helper")


@pytest.mark.parametrize("start", [[RUN], [f"LD_PRELOAD={LIBRARY}"],
                                   [f"LD_PRELOAD={LIBRARY}", *mpirun(1)]])
def test_a_librarys_constructor_is_heard(start):
    run(*start, NVTX, "numbered", 0)
    row(table("ranges"), name=EARLY, calls=1)


def test_threshold_counts_what_it_does_not_list():
    run(RUN, "--threshold", "15ms", NVTX, "nested")
    assert counts() == {("", "step"): 10, ("", "inner"): 50}
    events = trace()
    assert len(slices(events, "step")) == 10
    assert all(inner["dur"] >= 15_000 for inner in slices(events, "inner"))


def test_a_range_opens_the_window():
    run(RUN, "--capture-range", "nvtx:solve", NVTX, "captured")
    assert counts() == {("", "solve"): 4, ("", "sweep"): 2}
    assert seconds_in("outside") == 0
    assert seconds_in("inside") == approx(0.2, rel=0.25)


def test_it_does_so_even_when_nvtx_is_not_traced():
    run(RUN, "-t", "none", "--capture-range", "nvtx:sweep", NVTX, "captured")
    assert table("ranges") == []
    assert seconds_in("outside") == 0 < seconds_in("inside")


def test_a_killed_job_names_its_open_ranges():
    run(RUN, NVTX, "killed_inside", status=-signal.SIGKILL)
    dump = run(REPORT, "--dump").stdout
    assert dump[dump.rindex(" status "):].count("open_range") == 2
    assert "stuck" in run(REPORT).stdout


def test_names_are_bounded_and_counts_stay_exact():
    run(RUN, "--threshold", "1s", NVTX, "numbered", 100_500)
    found = counts()
    assert sum(found.values()) == 100_500
    assert found["", "[other]"] == 501  # The library's range took one of the 100,000 names.
    assert "100,000 names" in notices()


def test_endless_names_are_merged_within_the_size_limit():
    run(RUN, "--max-size", "64K", NVTX, "numbered", 50_000)
    assert row(table("health"))["file_bytes"] <= 64 << 10
    found = counts()
    assert found.pop(("", "[other]")) == 50_000 - len(found)
    assert found == {("", f"step {step}"): 1 for step in range(len(found))} and len(found) > 100
    assert "--max-size" in notices()


def test_ranges_past_the_deepest_are_counted():
    run(RUN, NVTX, "too_deep")
    assert counts() == {("", "level"): 4096}
    assert table("health")[0]["dropped"] == 5000 - 4096


def test_handles_work_in_a_forked_child():
    run(RUN, NVTX, "forked")
    assert counts() == {("family", "both"): 3}


def test_the_payload_extension_is_told_that_domains_are_enabled():
    """NVTX 3.2.0 has no answer of its own. This is the table that its headers hand to a tool."""
    script = """
from ctypes import *
slots = (c_void_p * 63)()
segment = (c_size_t * 3)(0, len(slots), addressof(slots))
module = (c_size_t * 5)(3 | 40 << 16 | 2 << 32 | 0x104 << 48, 1, addressof(segment))
assert CDLL(None).InitializeInjectionNvtxExtension(module) == 1 and slots[7] is not None
print(CFUNCTYPE(c_uint8, c_void_p)(slots[7])(None))
"""
    assert run(RUN, "/usr/bin/python3", "-c", script).stdout == "1\n"


def test_another_tools_injection_is_left_alone():
    done = run(RUN, NVTX, "captured", NVTX_INJECTION64_PATH="/opt/tool.so")
    (line,) = warnings(done)
    assert "NVTX_INJECTION64_PATH names another tool, /opt/tool.so" in line
    assert seconds_in("inside") > 0
