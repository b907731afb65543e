"""Profiles that earlier versions wrote open whole. tests/fixtures/README.md has their jobs."""

import shutil

from pytest import approx

from jobs import OUT, REPORT, SOURCE, arrows, calls, messages, row, run, seconds_in, table, trace


def open_whole(name, processes=1, end="exit"):
    shutil.copytree(SOURCE / "tests/fixtures" / name, OUT)
    dump = run(REPORT, "--dump").stdout
    assert "unknown" not in dump.replace("bytes_unknown", "")
    assert "damaged" not in dump
    assert [p["end"] for p in table("health")] == [end] * processes


def test_mpi_in_format_1():
    open_whole("format-1", processes=3)
    assert run(REPORT).stderr == ""
    assert [p["notices"] for p in table("health")] == [[]] * 3
    assert calls()["MPI_Isend"] == (3 * 2 * 100, 4 * 100 * 8192, 0)
    assert messages() == {pair: (100, 100 * 8192) for pair in [(0, 1), (1, 0), (1, 2), (2, 1)]}
    assert len(arrows(trace())) == 400
    assert row(table("mpi_sites"), name="MPI_Waitall")["location"].endswith("halo.c:22")
    assert seconds_in("relax") > 0


def test_loops_regions_and_counters_in_format_1():
    """The kernel printed 1,376,616,448 FLOP."""
    open_whole("format-1-collectors/loops")
    triad = row(table("roofline"), name="triad")
    assert triad["intensity_l1"] == approx(1 / 12, rel=0.01)
    assert triad["flop"] == approx(1_376_616_448, rel=0.1)
    assert triad["bytes_dram"] is triad["bound"] is triad["roof_share"] is None
    assert row(table("openmp"), name="omp parallel", calls=1)["threads"] == 2
    assert {counted["event"] for counted in table("counters")} == {"page-faults"}


def test_python_and_files_in_format_1():
    open_whole("format-1-collectors/python")
    assert row(table("files"), writes=10)["bytes_written"] == 10 * 1000
    assert table("python_lines")[0]["location"].endswith("job.py:4")


def test_kernels_and_their_counters_in_format_1():
    open_whole("format-1-collectors/gpu")
    assert row(table("kernels"), name="triad(double*)", calls=10)["replayed"] == 3
    triad = row(table("roofline"), name="triad(double*)")
    assert (triad["flop_fp64"], triad["intensity_dram"]) == approx((6e7, 1 / 12))


def test_a_crash_with_its_kept_names_in_format_1():
    """The program spins in generated code until it has used 0.5 s, and its binary is gone."""
    open_whole("format-1-crash", end="cut")
    process = row(table("health"), cause="crash", signal="SIGSEGV", notices=[])
    assert process["stack"][-2:] == ["main (crash.c:29)", "store (crash.c:11)"]
    assert 0 < process["unrecorded_children_ns"] < 0.1e9
    assert row(table("functions"), name="count_down")["module"] == "[generated code]"
    assert seconds_in("count_down") == approx(0.5, rel=0.1)


def test_a_thinned_run_with_polls_sleeps_and_allocations_in_format_1():
    """The program printed 162,559,187 polls. Each of its 3,000 sleeps took a little over 1 ms."""
    open_whole("format-1-thinned", processes=2)
    assert calls()["MPI_Test"] == (162_559_187, 0, 0)
    assert calls()["MPI_Allreduce"] == (6000, 24_000, 24_000)
    assert messages() == {(1, 0): (3000, 3000 * 40)}
    assert row(table("mpi"), name="MPI_Test")["estimated_ns"] > 0
    assert row(table("openmp"), name="omp parallel")["calls"] == 6000
    assert row(table("functions"), name="step")["blocked_ns"] == approx(3.15e9, rel=0.05)
    wait = table("waits")[0]
    assert (wait["kind"], wait["causing_rank"]) == ("late_sender", 1)
    assert wait["wait_ns"] == approx(3.15e9, rel=0.05)
    heap = row(table("allocations"), name="step._omp_fn.0")
    assert heap["allocated_bytes"] == approx(6000 * 10_000, rel=0.1)


def test_nccl_in_format_1():
    open_whole("format-1-collectors/nccl", processes=3)
    assert row(table("nccl"), name="ncclAllReduce", ranks=3, calls=12)["bytes"] == 9 << 20


def test_cache_traffic_in_format_1():
    """The program printed 16 bytes from L2 and from L3 for each FLOP, and 961,176 bytes in all."""
    open_whole("format-1-collectors/traffic")
    triad = row(table("roofline"), name="triad_in_l3")
    assert (triad["intensity_l2"], triad["intensity_l3"]) == approx((1 / 16, 1 / 16), rel=0.05)
    assert triad["working_set_bytes"] == approx(961_176, rel=0.05)
