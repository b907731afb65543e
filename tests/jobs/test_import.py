"""Other tools' chrome traces, through the built hpcprof-report."""

import gzip
import json
import os
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from jobs import REPORT, RUN, calls, row, run, scenario, slices, table, trace

EPOCH_US = 1_700_000_000_000_000


def pytorch_trace(name, rank):
    """One step that launches a kernel of 30 us a rank and more, and a copy of 5 us."""
    def event(category, title, ts, dur, pid=50 + rank, tid=50 + rank, **args):
        return dict(ph="X", cat=category, name=title, ts=EPOCH_US + ts, dur=dur, pid=pid, tid=tid,
                    args=args)

    events = [
        event("user_annotation", "step", 0, 100),
        event("cpu_op", "aten::mm", 10, 20),
        event("cuda_runtime", "cudaLaunchKernel", 12, 4, correlation=1),
        event("cuda_runtime", "cudaMemcpyAsync", 50, 6, correlation=2),
        event("kernel", "gemm", 20, 30 * (rank + 1), 0, 7, correlation=1),
        event("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 110, 5, 0, 7,
              correlation=2, bytes=64),
        event("gpu_user_annotation", "step", 20, 95, 0, 7),
    ]
    with gzip.open(name, "wt") as file:
        json.dump({"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": events}, file)


def shamrock_files():
    Path("in").mkdir()
    for rank in range(2):
        Path(f"in/shamrock_profile_{rank}.json").write_text("".join(
            f'{{"name": "{name} (a.cpp:1:2)", "cat": "{name}", "ph": "X", "ts": {ts}, '
            f'"dur": {dur}, "pid": {rank}, "tid": 0}},\n'
            for name, ts, dur in [("f<'\"'>()", -5.5, 2), ("g()", 10 + rank, 20), ("h()", 0, 50)]))


def test_pytorch_ranks_add_up():
    pytorch_trace("a.json.gz", 0)
    pytorch_trace("b.json.gz", 1)
    row(table("kernels", source="."), name="gemm", calls=2, total_ns=90_000, max_rank=1)
    row(table("kernels", "--ranks", "0", source="."), calls=1, total_ns=30_000)
    row(table("transfers", source="."), name="[CUDA memcpy Device-to-Host]", calls=2, bytes=128)
    row(table("cuda_api", source="."), name="cudaLaunchKernel", calls=2, total_ns=8000)
    ranges = table("ranges", source=".")
    row(ranges, name="step", domain="user_annotation", calls=2, total_ns=200_000, gpu_ns=100_000)
    row(ranges, name="aten::mm", gpu_ns=90_000)


def test_what_a_trace_cannot_hold_is_unavailable():
    shamrock_files()
    report = json.loads(run(REPORT, "in", "-r", "health,mpi,functions", "-f", "json").stdout)
    assert "Shamrock trace" in report["unavailable"]["mpi"]
    assert "Shamrock trace" in report["unavailable"]["functions"]
    file = Path("in/shamrock_profile_1.json")
    row(report["tables"]["health"], rank=1, file=str(file), file_bytes=file.stat().st_size,
        wall_ns=55_500, pid=None, end=None, exit_code=None, samples=None, dropped=None)
    overview = run(REPORT, "in").stdout
    assert "2 ranks" in overview and "1970" not in overview and "ended normally" not in overview


def test_shamrock_ranks_merge_into_one_valid_trace():
    shamrock_files()
    events = trace(*sorted(Path("in").iterdir()))
    assert [(e["ts"], e["dur"]) for e in slices(events, "g() (a.cpp:1:2)")] == [
        (Decimal("15.5"), 20), (Decimal("16.5"), 20)]
    assert len({e["pid"] for e in slices(events, "f<'\"'>() (a.cpp:1:2)")}) == 2


@pytest.mark.parametrize("options", [[], ["--begin-end"]])
def test_an_export_of_gpu_work_reads_back(options):
    Path("in").mkdir()
    for rank in range(2):
        pytorch_trace(f"in/{rank}.json.gz", rank)
    trace("in", *options)
    for name in ("kernels", "transfers", "cuda_api", "ranges"):
        assert table(name, source="trace.json") == table(name, source="in")


def test_an_export_of_an_mpi_job_reads_back():
    run(RUN, *scenario("ring", 100))
    trace()
    assert [process["rank"] for process in table("health", source="trace.json")] == [0, 1]
    row(table("ranges", source="trace.json"), name="MPI_Send", domain="mpi",
        calls=calls()["MPI_Send"][0])


def test_a_cut_file_gives_a_notice_and_the_rest():
    shamrock_files()
    file = Path("in/shamrock_profile_1.json")
    file.write_text(file.read_text()[:-30])
    assert f"{file} is cut short" in run(REPORT, "in", "-r", "health").stderr
    assert [process["end"] for process in table("health", source="in")] == [None, "cut"]
    assert {r["name"][0]: r["calls"] for r in table("ranges", source="in")} == dict(f=2, g=2, h=1)


def test_a_file_that_is_no_trace_is_an_error():
    Path("settings.json").write_text('{"steps": 10}')
    assert "settings.json is no chrome trace" in run(REPORT, "settings.json", status=1).stderr


def test_nothing_is_left_behind_or_overwritten():
    shamrock_files()
    Path("tmp").mkdir()
    before = {path: path.read_bytes() for path in Path("in").iterdir()}
    assert "range begin_ns=" in run(REPORT, "in", "--dump", TMPDIR="tmp").stdout
    run(REPORT, "in", TMPDIR="tmp")
    run(REPORT, "in", "--export", "chrome", "-o", "in/shamrock_profile_0.json", status=1)
    assert {path: path.read_bytes() for path in Path("in").iterdir()} == before
    assert not list(Path("tmp").iterdir())
    assert "point TMPDIR at" in run(REPORT, "in", TMPDIR="absent", status=1).stderr


@pytest.mark.skipif("HPCPROF_TEST_TRACES" not in os.environ, reason="no HPCPROF_TEST_TRACES")
@pytest.mark.parametrize("name", ["kineto_alexnet.json.gz", "kineto_multi_stream.json.gz"])
def test_real_traces_match_sums_made_here(name):
    path = Path(os.environ["HPCPROF_TEST_TRACES"], name)
    events = [e for e in json.load(gzip.open(path))["traceEvents"] if e["ph"] == "X"]
    launches = {e["args"]["correlation"]: e for e in events if e["cat"] == "cuda_runtime"}
    ranges = [e for e in events if e["cat"] in ("cpu_op", "user_annotation")]

    def totals(chosen):
        sums = Counter()
        for e in chosen:
            sums[e["name"]] += e["dur"] * 1000
        return dict(sums)

    def column(table_name, key="total_ns"):
        return {r["name"]: r[key] for r in table(table_name, source=path)}

    assert column("kernels") == totals(e for e in events if e["cat"] == "kernel")
    assert column("cuda_api") == totals(launches.values())
    assert column("ranges") == totals(ranges)
    credits = dict.fromkeys(totals(ranges), 0)
    for work in (e for e in events if e["cat"] in ("kernel", "gpu_memcpy", "gpu_memset")):
        at = launches[work["args"]["correlation"]]["ts"]
        for title in {r["name"] for r in ranges if r["ts"] <= at < r["ts"] + r["dur"]}:
            credits[title] += work["dur"] * 1000
    assert column("ranges", "gpu_ns") == credits
