"""The CPU roofline's counted bursts: what they count, and that programs do not notice them.

Intensities are ratios of counts. Totals rest on timed rates, which load blurs, so their bound is
wide here, and `./dev bench accuracy` holds them to 10%.
"""

import re
from pathlib import Path

import pytest
from pytest import approx

from compiling import build, location
from jobs import BUILD, PROGRAMS, REPORT, RUN, SOURCE, mpirun, notices, row, run, table, warnings

pytestmark = pytest.mark.skipif(not (BUILD / "lib/hpcprof/libhpcprof-bursts.so").exists(),
                                reason="built without Zydis")

ROOFLINE = [RUN, "--roofline", "-F", 3000]
SCENARIOS = PROGRAMS / "burst_scenarios"


def kernels(variant):
    program = PROGRAMS / f"kernels.{variant}"
    if not program.exists():
        pytest.skip("that compiler is not installed")
    return program


def facts(done):
    """(name, FLOP, bytes, CPU seconds, checksum) of each line."""
    lines = map(str.split, done.stdout.splitlines())
    return [(name, *map(float, numbers), checksum) for name, *numbers, checksum in lines]


def assert_is_counted(point, has_flop=True):
    assert "counted bursts" in point["method"] and point["bytes_l1"] > 0, point
    assert (point["flop"] > 0) == has_flop
    assert point["gflops"] == approx(point["flop"] / point["total_ns"], rel=1e-3)


def threads_with_bursts():
    chunks = re.split(r"^(?=chunk)", run(REPORT, "--dump").stdout, flags=re.MULTILINE)
    return {re.search(r"thread=(\d+)", chunk)[1] for chunk in chunks if " burst_work " in chunk}


def kernel_line(text):
    lines = (SOURCE / "bench/kernels.c").read_text().splitlines()
    return next(f"kernels.c:{n}" for n, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("variant", ["gcc.plain", "gcc.native", "clang.plain", "clang.native"])
def test_loops_of_every_shape(variant):
    counted = facts(run(*ROOFLINE, kernels(variant), 0.06, 16384))
    plain = facts(run(kernels(variant), 1e-9, 16384))
    assert [k[-1] for k in counted] == [k[-1] for k in plain] and len(plain) == 12
    points = table("roofline")
    for name, flop, size, _, _ in counted:
        point = row(points, name=name)
        assert_is_counted(point, has_flop=flop > 0)
        assert point["flop_fp32" if name == "triad_single" else "flop_fp64"] == point["flop"]
        if size:
            assert point["intensity_l1"] == approx(flop / size, rel=0.02), name
    assert row(points, name="branches")["vector_share"] == 0
    assert row(points, name="branches")["vector_bits"] == 64
    loops = table("loops")
    triad = next(loop for loop in loops if loop["name"] == "triad")
    assert triad["location"].endswith(kernel_line("The triad's loop"))
    if variant != "gcc.plain":
        assert triad["vector_share"] > 0.99 and triad["vector_bits"] >= 128
    for text, intensity in (("The first of two", 1 / 16), ("The second of two", 1 / 24)):
        loop = next(loop for loop in loops if loop["location"].endswith(kernel_line(text)))
        assert loop["intensity_l1"] == approx(intensity, rel=0.001)
    # Totals rest on a few timed bursts, which other work can spoil. A bias shows in every run.
    wrong = wrong_totals(counted)
    for _ in range(2):
        if wrong:
            wrong = wrong_totals(facts(run(*ROOFLINE, kernels(variant), 0.3, 16384, *wrong)))
    assert not wrong


def wrong_totals(counted):
    """The rows of the last run whose FLOP are off. Counting each branch would raise its error."""
    points = table("roofline")
    return {name: point for name, flop, *_ in counted for point in [row(points, name=name)]
            if point["flop"] != approx(flop, rel=0.25 + 3 * point["error"])
            or (name == "branches" and point["error"] >= 0.2)}


def hot_loops(function):
    return [loop["location"] for loop in table("loops") if function in loop["name"]]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_loop_of_the_source_is_one_row_at_its_own_line(compiler):
    run(*ROOFLINE, build(compiler, "loops.cpp", "-g", "-O3", "-fopenmp-simd"))
    for name in ("helped", "ranged", "broken"):
        assert hot_loops(name) == [location("loops.cpp", f"The {name} loop")]
    assert set(hot_loops("handed")) == {location("loops.cpp", f"The {which} handed loop")
                                        for which in ("first", "second")}


def test_fortran_loops_have_the_line_of_their_do_or_their_array_statement():
    run(*ROOFLINE, build("gfortran", "loops.f90", "-g", "-O3", "-fno-inline", "-fopenmp"),
        OMP_NUM_THREADS=1)
    assert hot_loops("shared")[0] == location("loops.f90", "The loop inside a shared one")
    assert hot_loops("stencil")[0] == location("loops.f90", "The stencil's loop")
    assert hot_loops("sections")[0] == location("loops.f90", "The array statement")


def test_a_phase_with_many_system_calls_counts_for_its_time():
    done = run(RUN, "--roofline", "-F", 500, "--cache-sizes", "32K,256K,2M",
               build("gcc", "phases.c", "-g", "-O3"))
    flop, missed = map(float, done.stdout.split())
    point = row(table("roofline"), name="scale")
    assert point["flop"] == approx(flop, rel=0.25 + 2 * point["error"])
    assert point["bytes_l2"] == approx(missed, rel=0.6)


def test_assembly_needs_no_unwind_table():
    run(*ROOFLINE, SCENARIOS, "assembly")
    for name in ("roofline", "loops"):
        assert row(table(name), name="untabled")["intensity_l1"] == approx(1 / 8, rel=0.001)


@pytest.mark.skipif("avx512f" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX-512")
def test_only_the_lanes_that_are_on_count():
    run(*ROOFLINE, SCENARIOS, "masks")
    point = row(table("roofline"), name="masked")
    assert point["intensity_l1"] == approx(3 * 2 / (8 * 8 + 3 * 8), rel=0.001)
    assert point["vector_bits"] == 512


def test_every_thread_counts():
    done = run(*ROOFLINE, kernels("gcc.openmp"), 0.1, 16384, "triad", OMP_NUM_THREADS=3)
    ((_, _, _, cpu_seconds, _),) = facts(done)
    point = row(table("roofline"), name="triad")
    assert_is_counted(point)
    assert point["total_ns"] == approx(cpu_seconds * 1e9, rel=0.25)
    assert len(threads_with_bursts()) == 3


def test_every_rank_of_lammps_has_its_force_loop():
    job = [*mpirun(2), "lmp", "-log", "none", "-in", "/usr/share/lammps/examples/melt/in.melt"]
    thermo = re.compile(r"Step .*Loop time", re.DOTALL)
    assert thermo.search(run(*ROOFLINE, *job).stdout)[0] == thermo.search(run(*job).stdout)[0]
    forces = [p for p in table("roofline", "--by-rank") if "PairLJCut::compute" in p["name"]]
    assert sorted(point["rank"] for point in forces) == [0, 1]
    assert forces[0]["intensity_l1"] == approx(forces[1]["intensity_l1"], rel=0.05)
    assert "PairLJCut::compute" in run(REPORT, COLUMNS=160).stdout.split("Hottest loops")[1]
    # Debian's LAMMPS has no source lines, so its loops are labelled with their functions.
    run(REPORT, "--export", "roofline", "-o", "plot.svg")
    loops = Path("plot.svg").read_text().split("CPU loops")[-1]
    assert re.search(r"<text[^>]*>[^<]*PairLJCut::compute", loops)


def test_the_default_timer_gives_the_same_point():
    run(RUN, "--roofline", kernels("gcc.plain"), 0.4, 16384, "add")
    point = row(table("roofline"), name="add")
    assert_is_counted(point)
    assert point["intensity_l1"] == approx(1 / 24, rel=0.001)


def test_too_few_bursts_give_null():
    """Five are needed, and a tick begins at most one."""
    run(RUN, "--roofline", "-F", 10, kernels("gcc.plain"), 0.48, 16384, "add")
    point = row(table("roofline"), name="add")
    assert point["total_ns"] > 0 and point["method"].startswith("too few bursts")
    assert point["flop"] is point["gflops"] is point["intensity_l1"] is point["error"] is None


def test_what_counting_slows_has_an_intensity_and_no_rate():
    run(*ROOFLINE, SCENARIOS, "pointer_calls")
    point = row(table("roofline"), name="tiny")
    assert point["method"].endswith("too short to time") and point["vector_share"] == 0
    assert point["flop"] is point["gflops"] is point["error"] is None
    assert point["intensity_l1"] == approx(1 / 16, rel=0.001)


@pytest.mark.parametrize("name", ["exceptions", "long_jumps", "unwinding_handler", "raw_handler",
                                  "jumping_handler", "faults", "forks", "unloading",
                                  "cancellation"])
def test_the_program_does_not_notice(name):
    assert not warnings(run(*ROOFLINE, SCENARIOS, name, PROGRAMS))
    busy = "steps" if name == "unloading" else "work"
    assert any(p["name"] == busy and "counted bursts" in p["method"] for p in table("roofline"))


def test_calls_in_twins_can_be_unwound():
    assert not warnings(run(*ROOFLINE, SCENARIOS, "calls_in_twins"))
    dump = run(REPORT, "--dump").stdout
    counts = re.findall(r"instructions=(\d+) added=(\d+) flop_fp64=(\d+)", dump)
    assert any(int(flop) > 10_000 and int(added) < int(instructions) / 100
               for instructions, added, flop in counts), "no twin ran"


def test_threads_that_hold_locks_do_not_hang():
    run(*ROOFLINE, PROGRAMS / "lock_storm", PROGRAMS / "libplugin_a.so")
    assert any(point["bytes_l1"] for point in table("roofline"))


def test_a_dear_copy_does_not_starve_the_next_function():
    run(*ROOFLINE, SCENARIOS, "large_then_small")
    points = table("roofline")
    assert "counted bursts" in row(points, name="large_function")["method"]
    assert "counted bursts" in row(points, name="work")["method"]


def test_generated_code_is_reported_as_not_covered():
    run(*ROOFLINE, SCENARIOS, "generated_code")
    points = table("roofline")
    assert row(points, name="work")["flop"] > 0
    uncovered = row(points, method="not covered: it lies in no known file")
    assert uncovered["total_ns"] > 20e6 and uncovered["flop"] is None


@pytest.mark.parametrize("before, options, reason", [
    ([PROGRAMS / "refuse", "writable_code"], [], "both writable and executable"),
    ([], ["-F", 0], "it needs sampling")])
def test_without_bursts_the_program_runs_and_the_reason_is_given(before, options, reason):
    done = run(*before, RUN, "--roofline", *options, kernels("gcc.plain"), 0.15, 16384, "add")
    assert len(facts(done)) == 1 and reason in warnings(done)[0] and reason in notices()
