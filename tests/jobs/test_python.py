"""Python's frames in samples and call sites, and each rank's memory and CPUs."""

import os
import re
import sqlite3
from pathlib import Path

import pytest

from jobs import (BUILD, PROGRAMS, REPORT, RUN, SOURCE, line_of, mpirun, notices, row, run, slices,
                  table, trace, warnings)
from perfetto import ENGINE, query

SCRIPT = SOURCE / "tests/jobs/programs/python_scenarios.py"
SYSTEM = Path("/usr/bin/python3")


def conda_python(version):
    path = BUILD / f"python/{version}/bin/python3"
    if not path.exists():
        pytest.skip(f"no Python {version}: ./dev test installs it where there is micromamba")
    return path


@pytest.fixture(params=["3.9", "3.10", "system", "3.12", "3.13", "3.14"])
def python(request):
    return SYSTEM if request.param == "system" else conda_python(request.param)


def marked(mark):
    return f"{SCRIPT.parent}/{line_of(SCRIPT.name, f'# {mark}')}"


def paths():
    """Each call path, as its rows of the call tree."""
    found = {}
    for node in table("call_tree"):
        found[node["id"]] = [*found.get(node["parent"], []), node]
    return list(found.values())


def test_layout_is_that_of_the_headers(python):
    query = "import sysconfig as s; print(s.get_path('include'), s.get_python_version())"
    include, version = run(python, "-c", query).stdout.split()
    run("c++", "-w", "-fpermissive", "-I", SOURCE, "-I", include,
        SCRIPT.with_name("python_layout.cpp"), "-o", "layout")
    assert run("./layout").stdout == f"checked {version}\n"


def test_samples_mix_python_and_native_frames(python):
    assert warnings(run(RUN, "-F", 1000, python, SCRIPT, "stacks")) == []
    inside = [p for p in paths() if p[-1]["name"] in ("spin", "without_the_gil")]
    shown = {" ".join(n["name"] if n["module"].endswith(".py") else n["module"].split(".")[0]
                      for n in path[1:]) for path in inside}
    # Before 3.11, code does not know its qualified name.
    method, local, thread = (("",) * 3 if python.parts[-3] in ("3.9", "3.10")
                             else ("Solver.", "through_native_code.<locals>.", "Thread."))
    for pattern in ("<module> stacks spin", f"<module> stacks {method}__init__ spin",
                    "<module> stacks étape_数 spin",
                    r"<module> stacks through_native_code (_ctypes )+(libffi )+(libc )+(libffi )+"
                    rf"(_ctypes )+{local}compare spin",
                    f"{thread}_bootstrap {thread}_bootstrap_inner {thread}run without_the_gil"):
        assert any(re.fullmatch(f"(libc )+{pattern}", path) for path in shown), (pattern, shown)
    assert row(table("functions"), name="spin")["location"].endswith(
        line_of(SCRIPT.name, "def spin"))
    lines = table("python_lines")
    assert (lines[0]["location"], lines[0]["name"]) == (marked("hot: spin"), "spin")
    assert lines[0]["self_ns"] == pytest.approx(0.2e9, rel=0.4)
    assert lines[0]["native_ns"] < 0.2 * lines[0]["self_ns"]
    native = row(lines, location=marked("hot: native"))
    assert native["native_ns"] > 0.7 * native["self_ns"]
    assert row(lines, location=marked("call: main"))["total_ns"] >= lines[0]["self_ns"]
    assert table("health")[0]["complete_stacks"] > 0.95


def test_call_sites_have_their_exact_lines(python):
    run(RUN, python, SCRIPT, "call_sites")
    sites = table("mpi_sites")
    init = row(sites, name="MPI_Init")
    assert (init["function"], init["location"]) == ("call_sites", marked("call: init"))
    found = {s["location"]: s["calls"] for s in sites if s["name"] == "MPI_Barrier"}
    assert found == {**{f"made.py:{line}": 1 for line in (*range(1, 40), 5000)},
                     **{f"déj\ufffd\U0001f600.py:{line}": 2 for line in (302, 306)}}


def test_fast_ticks_do_no_harm(python):
    assert run(RUN, "-F", 10000, python, SCRIPT, "churn").stdout == "0\n"
    names = {function["name"] for function in table("functions")}
    work = "work" if python.parts[-3] in ("3.9", "3.10") else "churn.<locals>.work"
    assert {work, "spin"} <= names and "[unknown code]" not in names
    for path in paths():
        if re.fullmatch(r"made_\d+", path[-1]["name"]):
            assert [node["name"] for node in path[-3:-1]] == [work, "<module>"]


def test_a_deep_stack_keeps_its_innermost_frames():
    run(RUN, "-F", 500, SYSTEM, SCRIPT, "deep")
    spins = {(path[0]["name"], sum(node["name"] == "descend" for node in path))
             for path in paths() if path[-1]["name"] == "spin"}
    assert 501 in {depth for root, depth in spins if root != "[unknown callers]"}
    assert ("[unknown callers]", 1023) in spins


def test_mpi4py_and_numpy_job_names_its_lines():
    run(RUN, *mpirun(2), SYSTEM, SCRIPT, "numpy_job")
    hot = table("python_lines")[0]
    assert (hot["location"], hot["max_rank"]) == (marked("hot: numpy"), 0)
    assert hot["native_ns"] > 0.8 * hot["self_ns"]
    sites = table("mpi_sites")
    row(sites, name="MPI_Allreduce", location=marked("call: slowest"), calls=6)
    row(sites, name="MPI_Init_thread", location=marked("call: import"))
    assert {s["location"] for s in sites if s["name"] == "MPI_Bcast"} == {marked("call: wrapped")}

    overview = run(REPORT).stdout
    assert re.search(rf"Hottest Python lines.*\n.*\n.* {Path(hot['location']).name} ", overview)
    slowest = Path(marked("call: slowest")).name
    assert re.search(rf"MPI_Allreduce +6 +{slowest} +numpy_job", overview)
    events = trace()
    assert slices(events, "numpy_job", sampled=True)
    assert all(slowest in str(call["args"]) for call in slices(events, "MPI_Allreduce"))
    run(REPORT, "--export", "perfetto", "-o", "run.pb")
    if ENGINE is not None:
        (values,) = query("run.pb", ("string_value", "args"))
        assert any(value.endswith(slowest) for (value,) in values)
    run(REPORT, "--export", "sqlite", "-o", "run.db")
    assert slowest in "\n".join(sqlite3.connect("run.db").iterdump())


def test_openblas_kernels_have_their_callers():
    python = BUILD / "openmpi5/bin/python3"
    if not python.exists() or "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("it needs AVX2, and the NumPy that ./dev test installs beside Open MPI 5")
    run(RUN, "-F", 1000, python, SCRIPT, "products", OPENBLAS_CORETYPE="Haswell")
    for kernel, entry in (("dgemm_kernel", "cblas_dgemm"), ("zgemm_kernel", "cblas_zgemm")):
        inside = [[node["name"] for node in path] for path in paths()
                  if re.fullmatch(kernel + "(_n)?_HASWELL", path[-1]["name"])]
        assert inside and all({"__libc_start_main", "products", entry} <= set(p) for p in inside)
    assert table("python_lines")[0]["location"] == marked("hot: product")


def test_an_unknown_version_keeps_its_native_frames():
    Path("future.c").write_text("""const unsigned long Py_Version = 0x036300f0;
        const char* Py_GetVersion(void) { return "3.99.0 (main)"; }
        int main(void) { for (volatile int i = 0; i < 300000000; ++i) continue; }""")
    run("gcc", "-rdynamic", "future.c")
    (line,) = warnings(run(RUN, "./a.out"))
    assert re.search(r"Python 3\.99\.0 is shown by its native frames.*3\.9 to 3\.14", line)
    assert line.removeprefix("hpcprof: ") in notices()
    assert table("functions")[0]["name"] == "main"
    assert "unavailable" in run(REPORT, "-r", "python_lines").stdout


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_python_that_a_program_loads_unloads_and_loads_again(version):
    home = conda_python(version).parents[1]
    code = ("def hot():\n  for _ in range(200_000): pass\nimport time\n"
            "end = time.thread_time() + 0.09\nwhile time.thread_time() < end: hot()")
    run(RUN, "-F", 1000, PROGRAMS / "python_host", home / f"lib/libpython{version}.so", code,
        "again", PYTHONHOME=home)
    hot = table("python_lines")[0]
    assert (hot["location"], hot["name"]) == ("<string>:2", "hot")
    loop = sum(f["self_ns"] for f in table("functions") if f["name"] == "_PyEval_EvalFrameDefault")
    assert loop < 0.05 * hot["self_ns"]


def test_a_tick_while_python_is_being_unmapped_does_no_harm():
    home = conda_python("3.14").parents[1]
    run(RUN, "-F", 10_000, PROGRAMS / "python_host", home / "lib/libpython3.14.so",
        "import time; time.sleep(0.2)", "again", PYTHONHOME=home)
    assert [process["exit_code"] for process in table("health")] == [0]


def test_python_that_a_program_loads_is_found_by_its_first_mpi_call():
    name = run(SYSTEM, "-c", "import sysconfig as s; print(s.get_config_var('INSTSONAME'))").stdout
    code = "from mpi4py import MPI\nMPI.COMM_WORLD.Barrier()\nsum(range(10_000_000))"
    run(RUN, *mpirun(1), PROGRAMS / "python_host", name.strip(), code, PYTHONHOME="/usr")
    row(table("mpi_sites"), name="MPI_Barrier", location="<string>:2")
    assert any(path[-1]["name"] == "<module>" and "main" in [node["name"] for node in path]
               for path in paths())


@pytest.mark.parametrize("pinning", ["apart", "together"])
def test_peak_memory_and_pinning(pinning):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("it needs two CPUs")
    run(RUN, SYSTEM, SCRIPT, "crowd", pinning)
    found = row(table("resources"), threads=2, busy_threads=2)
    assert 100 << 20 < found["peak_memory_bytes"] < 130 << 20
    wanted = [str(cpus[0]), str(cpus[pinning == "apart"])]
    assert [row(table("threads"), thread=number)["cpus"] for number in (1, 2)] == wanted
    assert found["thread_cpus"] == " | ".join(dict.fromkeys(wanted))
    assert found["crowded_threads"] == (0 if pinning == "apart" else 2)
    overview = run(REPORT).stdout
    assert re.search(rf"1\d\d MiB +2 +{re.escape(found['thread_cpus'])}\n", overview)
    assert ("busy threads outnumber" in overview) == (pinning == "together")


def test_peak_memory_starts_again_at_exec():
    code = "import os, time; big = b'x' * (100 << 20); os.execv('/bin/sleep', ['sleep', '0.15'])"
    run(RUN, SYSTEM, "-c", code)
    assert table("resources")[-1]["peak_memory_bytes"] < 30 << 20
