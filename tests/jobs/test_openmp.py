"""OpenMP on GCC's libgomp and LLVM's libomp, and OpenACC.

Times are checked against the timeline and against causality. `./dev bench accuracy` checks them
against the programs' own clocks.
"""

import re
import shutil
import sqlite3
import sys
from collections import Counter
from pathlib import Path

import pytest

from jobs import PROGRAMS, REPORT, RUN, SOURCE, line_of, notices, row, run, slices, table, trace

MS = 1000_000
LIBOMP = next(iter(sorted(Path("/usr/lib").glob("llvm-*/lib/libomp.so"))), None)
needs_libomp = pytest.mark.skipif(not LIBOMP or not shutil.which("clang"), reason="no libomp")
RUNTIMES = ["gcc", pytest.param("clang", marks=needs_libomp)]


def build(compiler, source, output, *flags):
    run(compiler, "-g", "-O2", "-D_GNU_SOURCE", "-I", SOURCE,
        SOURCE / "tests/jobs/programs" / source, "-o", output, *flags)
    return output


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = tmp_path_factory.mktemp("programs")

    def program(compiler):
        path = home / compiler
        return path if path.exists() else build(compiler, "openmp_scenarios.c", path, "-fopenmp")
    return program


@pytest.fixture(params=RUNTIMES)
def program(request, built):
    return built(request.param)


def record(*command, **variables):
    """Returns the number that the program prints, if it prints one."""
    return int(run(RUN, *command, **variables).stdout or 0)


def at(rows, name, mark, source="openmp_scenarios.c"):
    place = line_of(source, mark)
    (found,) = [r for r in rows if r["name"] == name and str(r["location"]).endswith(place)]
    return found


def gaps_between_two_threads(events, prefix, at_end):
    """The nanoseconds between the two threads' Nth slices of a kind, summed over N."""
    times = {}
    for e in events:
        if e["ph"] == "X" and e.get("cat") == "openmp" and e["name"].startswith(prefix):
            times.setdefault(e["tid"], []).append(e["ts"] + at_end * e["dur"])
    first, second = map(sorted, times.values())
    return int(1000 * sum(abs(a - b) for a, b in zip(first, second, strict=True)))


def stacks_in(function):
    """The samples of each stack that ends in `function`."""
    run(REPORT, "--export", "folded", "-o", "stacks.txt")
    lines = (line.rsplit(" ", 1) for line in Path("stacks.txt").read_text().splitlines())
    return {stack: int(count) for stack, count in lines if stack.endswith(function)}


def imbalance_findings():
    return [r for r in table("findings") if r["kind"] == "thread_imbalance"]


def test_an_uneven_region_in_tables_stacks_and_exports(program):
    record(program, "uneven", OMP_WAIT_POLICY="active", KMP_USE_YIELD=0)  # It spins in user mode.
    place = line_of("openmp_scenarios.c", "// uneven")
    region = at(table("openmp"), "omp parallel", "// uneven")
    assert (region["calls"], region["threads"]) == (5, 2)
    events = trace()
    waited = gaps_between_two_threads(events, "omp work", at_end=True)
    assert region["imbalance_ns"] == pytest.approx(waited, abs=100)
    assert region["imbalance_share"] == pytest.approx(
        region["imbalance_ns"] / (2 * region["total_ns"]))
    assert table("ranges") == []
    assert re.search(rf"omp parallel +5 +2 .*% +{place}", run(REPORT).stdout)

    (finding,) = imbalance_findings()
    assert finding["location"].endswith(place)
    assert finding["gain_ns"] == pytest.approx(waited / 2, abs=100)

    # Only the worker runs `heavy`, and only the opener `light`.
    (heavy,), (light,) = stacks_in(";heavy"), stacks_in(";light")
    assert heavy.removesuffix("heavy") == light.removesuffix("light")
    assert ";main;" in heavy and ";opens_region;" in heavy
    # Spinning has a name of its own.
    functions = table("functions")
    assert row(functions, name="[OpenMP idle]")["self_ns"] > 0
    in_runtime = sum(r["self_ns"] for r in functions if "omp.so" in str(r["module"]))
    assert in_runtime <= row(functions, name="heavy")["self_ns"] / 5

    regions, parts = (slices(events, f"omp {kind} at {place}") for kind in ("parallel", "work"))
    assert len(regions) == 5 and sorted(Counter(e["tid"] for e in parts).values()) == [5, 5]
    assert {e["cat"] for e in regions + parts} == {"openmp"}
    assert sum(e["dur"] for e in regions) * 1000 == region["total_ns"]
    run(REPORT, "--export", "sqlite", "-o", "t.db")
    assert sqlite3.connect("t.db").execute(
        "SELECT count(*), sum(duration_ns), location FROM events WHERE name = 'omp parallel'"
    ).fetchall() == [(5, region["total_ns"], region["location"])]
    run(REPORT, "--export", "otf2", "-o", "archive")
    printed = run("otf2-print", "-Werror", "archive/traces.otf2").stdout
    assert len(re.findall(f'ENTER .*"omp parallel at {place}"', printed)) == 5

    # How much of its imbalance lies in a part of a region is not known.
    begin, length = regions[0]["ts"], regions[0]["dur"]
    (part,) = table("openmp", "--from", f"{begin + 1}us", "--to", f"{begin + length - 1}us")
    assert (part["calls"], part["threads"], part["imbalance_ns"]) == (1, 2, None)


def test_an_even_region_can_gain_no_more_than_its_threads_overslept(built):
    """That is too little for a finding, unless the scheduler holds a thread back."""
    record(built("gcc"), "even")
    region = row(table("openmp"), calls=2)
    overslept = region["total_ns"] - 2 * 200 * MS
    assert region["imbalance_ns"] <= overslept
    assert [found for found in imbalance_findings() if found["gain_ns"] > overslept] == []


@pytest.mark.parametrize("scenario", ["turns", "cancelled"])
def test_waits_at_inner_barriers_are_imbalance(program, scenario):
    """The second has a region before it whose threads pass different barriers."""
    record(program, scenario, OMP_CANCELLATION=str(scenario == "cancelled").lower())
    rows, events = table("openmp"), trace()
    barrier, work = (line_of("openmp_scenarios.c", f"{c}  // turns") for c in ("barrier", "(2)"))
    waited = (gaps_between_two_threads(events, f"omp barrier at {barrier}", at_end=False)
              + gaps_between_two_threads(events, f"omp work at {work}", at_end=True))
    region = at(rows, "omp parallel", "(2)  // turns")
    assert region["imbalance_ns"] == pytest.approx(waited, abs=100)
    assert at(rows, "omp barrier", "barrier  // turns")["calls"] == 10


def test_so_are_those_that_are_not_listed(program):
    waited = record("--threshold", "100s", program, "turns")
    rows = table("openmp")
    region = at(rows, "omp parallel", "(2)  // turns")
    # The threads sleep for 100 ms in all, and that is no waiting.
    assert waited / 2 <= region["imbalance_ns"] <= 2 * region["total_ns"] - 100 * MS
    assert at(rows, "omp barrier", "barrier  // turns")["calls"] == 10


def test_the_imbalance_of_many_teams_of_different_sizes(program):
    record(program, "many_teams", OMP_WAIT_POLICY="passive")
    events = sorted((e for e in trace() if e["ph"] == "X" and e.get("cat") == "openmp"),
                    key=lambda e: e["ts"])
    arrivals = []
    for e in events:
        if e["name"].startswith("omp parallel"):
            arrivals.append({})
        else:
            at_end = e["name"].startswith("omp work")
            arrivals[-1].setdefault(e["tid"], []).append(e["ts"] + at_end * e["dur"])
    barriers = [times for team in arrivals for times in zip(*map(sorted, team.values()))]
    assert Counter(map(len, barriers)) == {2: 200 * 16, 3: 100 * 16}
    waited = 1000 * sum(max(times) - time for times in barriers for time in times)
    region = at(table("openmp"), "omp parallel", "// many teams")
    assert (region["calls"], region["threads"]) == (300, 3)
    # The threads' times become nanoseconds by different calibrations.
    assert region["imbalance_ns"] == pytest.approx(waited, abs=100 * len(barriers))
    assert region["imbalance_share"] > region["imbalance_ns"] / (3 * region["total_ns"])


def test_a_team_of_one_has_exact_tables_and_steps_but_no_slices(program):
    inside, outside = map(int, run(RUN, program, "solo_steps", OMP_NUM_THREADS=1).stdout.split())
    rows = table("openmp")
    assert {r["name"]: r["calls"] for r in rows} == {
        "omp parallel": 40, "omp task": 40, "omp barrier": 40}
    region = at(rows, "omp parallel", "parallel  // solo")
    assert (region["threads"], region["imbalance_ns"]) == (1, 0)
    assert 0.9999 * inside <= region["total_ns"] <= 1.0001 * outside
    assert [e for e in trace() if e.get("cat") == "openmp"] == []
    assert row(table("efficiency"), name="threads")["value"] == 1
    marker = "--step-marker", line_of("openmp_scenarios.c", "parallel  // solo")
    assert len(table("steps", *marker)) == 40
    assert row(table("openmp", *marker, "--steps", "10-19"), name="omp task")["calls"] == 10
    assert all(";main;" in stack and "GOMP" not in stack and "kmp" not in stack
               for stack in stacks_in(";light"))

    run(RUN, "--threshold", "100s", program, "solo_steps", OMP_NUM_THREADS=1)
    region = row(table("openmp"), name="omp parallel")
    assert (region["calls"], region["threads"], region["imbalance_ns"]) == (40, 1, 0)


def test_tasks_in_a_barrier_are_neither_imbalance_nor_idle(program):
    busy = record(program, "tasks")
    rows = table("openmp")
    tasks, region = at(rows, "omp task", "// tasks"), row(rows, name="omp parallel")
    assert tasks["calls"] == 10 and busy <= tasks["total_ns"] <= 2 * region["total_ns"]
    assert region["imbalance_ns"] <= 2 * region["total_ns"] - busy
    stacks = stacks_in(";heavy")
    assert stacks and all(";main;" in stack for stack in stacks)


def test_tasks_that_share_a_local_variable_lose_no_update(program):
    assert record(program, "tiny_tasks", OMP_WAIT_POLICY="active") == 500_000


@needs_libomp
def test_an_untied_task_ends_on_the_thread_that_ran_its_last_piece(built):
    record(built("clang"), "untied_tasks", KMP_USE_YIELD=0)
    rows = table("openmp")
    calls = [row(rows, name=f"omp {name}")["calls"] for name in ("taskwait", "task")]
    assert calls == [30_000, 2 * 30_000]
    assert row(rows, name="omp parallel")["imbalance_ns"] is not None


@pytest.mark.parametrize("runtime", [*RUNTIMES, pytest.param("gcc on libomp", marks=needs_libomp)])
def test_every_form_of_region_counts_once_and_keeps_its_results(built, runtime):
    if runtime == "gcc on libomp":
        Path("libgomp.so.1").symlink_to(LIBOMP)
    record(built(runtime.split()[0]), "forms", LD_LIBRARY_PATH=Path.cwd(), OMP_NUM_THREADS=4,
           OMP_WAIT_POLICY="passive")
    regions = [r for r in table("openmp") if r["name"] == "omp parallel"]
    assert sorted(r["threads"] for r in regions) == [1, 2, 2, 2, 3, 3, 4, 6]
    assert all(r["calls"] == 1 and r["imbalance_ns"] is not None for r in regions)
    assert table("open_ranges") == []


@needs_libomp
def test_the_openers_last_wait_is_imbalance_when_gccs_code_runs_on_libomp(built):
    Path("libgomp.so.1").symlink_to(LIBOMP)
    record(built("gcc"), "uneven", LD_LIBRARY_PATH=Path.cwd())
    (region,) = table("openmp")
    waited = gaps_between_two_threads(trace(), "omp work", at_end=True)
    assert region["imbalance_ns"] == pytest.approx(waited, abs=100)


def test_nested_workers_hang_under_both_openers(program):
    record(program, "nested", OMP_WAIT_POLICY="passive")
    rows = table("openmp")
    assert [at(rows, "omp parallel", mark)["calls"] for mark in ("// outer", "// inner")] == [1, 2]
    (stack,) = stacks_in(";heavy")
    assert re.search(";main;.*nested;.*;opens_inner;", stack)


def test_the_regions_of_a_league(program):
    record(program, "league")
    assert sorted((r["threads"], r["calls"]) for r in table("openmp")) == [(1, 2), (2, 1)]


def test_a_lock_wait(program):
    waited = record(program, "locks")
    assert waited / 2 <= at(table("openmp"), "omp lock wait", "// locks")["total_ns"] <= waited


def test_waits_for_dependences(program):
    waited = record(program, "dependences")
    waits = {r["calls"]: r["total_ns"] for r in table("openmp") if r["name"] == "omp taskwait"}
    assert sorted(waits) == [1, 233 - 1]  # Fibonacci(N) takes Fibonacci(N + 1) - 1 sums.
    assert waited / 2 <= waits[1] <= waited


@needs_libomp
def test_the_helpers_of_a_target_are_no_region(built):
    record(built("clang"), "target_nowait")
    assert [r["threads"] for r in table("openmp") if r["name"] == "omp parallel"] == [2]


def test_a_fork_inside_a_region(built):
    record(built("gcc"), "forks")
    assert sorted(r["calls"] for r in table("openmp")) == [1, 2]


def test_a_region_that_never_ends_is_named(program):
    record(program, "never_ends")
    name = "omp parallel at " + line_of("openmp_scenarios.c", "// never ends")
    assert [r["name"] for r in table("open_ranges")] == [name]
    assert name in run(REPORT).stdout


def test_the_first_region_leaves_the_message_for_dlerror(built):
    record(built("gcc"), "keeps_dlerror")
    assert at(table("openmp"), "omp parallel", "// uneven")["calls"] == 1


def test_so_does_that_of_a_library_which_brought_its_runtime():
    build("gcc", "openmp_scenarios.c", "library.so", "-fopenmp", "-shared", "-fPIC")
    record(sys.executable, "-c", """if True:
        import ctypes
        ctypes.CDLL("./library.so").main(2, (ctypes.c_char_p * 2)(b"", b"keeps_dlerror"))""")
    assert at(table("openmp"), "omp parallel", "// uneven")["calls"] == 1


def test_when_it_is_not_traced(program):
    record("-t", "mpi", program, "forms", OMP_WAIT_POLICY="passive")
    record("-t", "mpi", program, "uneven")
    assert "record with --trace openmp" in run(REPORT, "-r", "openmp").stderr


@needs_libomp
def test_the_programs_own_tool_comes_first(built):
    Path("tool.c").write_text("""#include <stdio.h>
        void* ompt_start_tool() { return dprintf(1, "7"), NULL; }""")
    run("gcc", "-shared", "-fPIC", "tool.c", "-o", "tool.so")
    assert record(built("clang"), "never_ends", OMP_TOOL_LIBRARIES="./tool.so") == 7
    assert "OpenMP is not traced: the runtime takes one tool" in notices()


LOADS_TWO = """
import ctypes, _ctypes
private = ctypes.CDLL("./private.so")
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
for _ in range(3):
    public = ctypes.CDLL("./public.so")
    assert private.is_right() and public.is_right() and private.is_right()
    _ctypes.dlclose(public._handle)
"""


@pytest.mark.parametrize("trace_list", ["openmp", "none"])
def test_late_libraries_keep_their_own_copies_of_libgomp(trace_list):
    """One has a renamed copy, as in Python's wheels, and is bound before the other is global."""
    def with_renamed_runtime(source, target):
        content = Path(source).read_bytes()
        Path(target).write_bytes(content.replace(b"libgomp.so.1", b"libgomp-1.so"))

    build("gcc", "openmp_library.c", "public.so", "-fopenmp", "-shared", "-fPIC")
    with_renamed_runtime("public.so", "private.so")
    with_renamed_runtime(run("gcc", "-print-file-name=libgomp.so.1").stdout.strip(), "libgomp-1.so")
    record("-t", trace_list, sys.executable, "-c", LOADS_TWO, LD_LIBRARY_PATH=Path.cwd(),
           OMP_WAIT_POLICY="passive")
    if trace_list == "openmp":
        place = line_of("openmp_library.c", "// count")
        assert {r["module"]: r["calls"] for r in table("openmp") if r["name"] == "omp parallel"
                and r["location"].endswith(place)} == {"private.so": 6, "public.so": 3}


def test_a_worker_hangs_under_the_openers_python_function():
    build("gcc", "openmp_library.c", "library.so", "-fopenmp", "-shared", "-fPIC")
    Path("script.py").write_text("import ctypes\n"
                                 "def solve(): ctypes.CDLL('./library.so').burn_in_a_worker()\n"
                                 "solve()\n")
    record(sys.executable, "script.py", OMP_WAIT_POLICY="passive")
    (stack,) = stacks_in(";burn")
    assert ";solve;" in stack and "_PyEval" not in stack


def test_openacc_constructs():
    record(build("gcc", "openacc_constructs.c", "./acc", "-fopenacc", "-foffload=disable"))
    rows = table("openacc")
    expected = {"acc enter data": ("enter data", 1), "acc compute": ("parallel loop", 3),
                "acc wait": ("acc wait", 3), "acc update": ("update self", 3),
                "acc exit data": ("exit data", 1)}
    assert len(rows) == len(expected)
    for name, (mark, calls) in expected.items():
        found = at(rows, name, mark, "openacc_constructs.c")
        assert (found["calls"], found["gpu_ns"]) == (calls, None)
    assert sum(e.get("cat") == "openacc" for e in trace()) == 11


def test_openacc_directives_inside_compute_constructs():
    record(build("gcc", "openacc_nested.c", "./acc", "-fopenacc", "-foffload=disable"))
    calls = Counter()
    for found in table("openacc"):
        calls[found["name"]] += found["calls"]
    levels = 3 * 4
    assert calls == {"acc compute": levels, "acc update": levels, "acc wait": levels,
                     "acc enter data": 2 * levels + 3, "acc exit data": 2 * levels + 3}
    assert at(table("openacc"), "acc exit data", "// old exit", "openacc_nested.c")["calls"] == 3


def test_a_compute_constructs_clauses_reach_the_runtime():
    build("gcc", "openacc_runtime.c", "libruntime.so", "-shared", "-fPIC")
    Path("app.c").write_text(f"""int main(int n) {{
        #pragma acc parallel num_gangs(n + 4) num_workers(n + 5) async(n + 6) wait(8, 9)
        ;
        #pragma acc parallel async(3) wait({", ".join(map(str, range(70)))})
        ;
        }}""")
    run("gcc", "-c", "-fopenacc", "-foffload=disable", "app.c")
    run("gcc", "app.o", "-L.", "-lruntime", "-Wl,-rpath,$ORIGIN")
    alone = run("./a.out").stdout
    assert alone.count("3 waits for") == 70 and "size 1 is 6" in alone and "runs on 7" in alone
    assert run(RUN, "./a.out").stdout == alone
    assert sum(r["calls"] for r in table("openacc") if r["name"] == "acc compute") == 2


def test_a_runtime_that_is_not_seen_makes_the_table_unavailable():
    library = run("gcc", "-print-file-name=libgomp.a").stdout.strip()
    build("gcc", "openmp_scenarios.c", "app.o", "-fopenmp", "-c")
    run("gcc", "app.o", library)
    record("./a.out", "uneven")
    assert "unavailable: its OpenMP runtime was not seen" in run(REPORT, "-r", "openmp").stdout
    assert "unavailable: no construct was seen" in run(REPORT, "-r", "openacc").stdout


@pytest.mark.skipif(not (PROGRAMS / "acc_on_double").exists(), reason="no headers of CUDA 13")
def test_an_openacc_construct_has_the_kernels_that_it_launched():
    record(PROGRAMS / "acc_on_double")
    (construct,) = table("openacc")
    assert (construct["calls"], construct["kernels"]) == (4, ["spin_inside"])
    assert construct["gpu_ns"] == row(table("kernels"), name="spin_inside")["total_ns"]
    assert construct["gpu_ns"] == pytest.approx(0.4 * MS, rel=0.01)
    assert table("ranges") == []
