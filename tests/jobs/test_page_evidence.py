"""Findings lead to their evidence, and functions, kernels and loops to a view of their own."""

import os
import re
import shutil
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from compiling import SOURCES
from gpu_counters import SCENARIOS, needs_double, profiled
from jobs import OUT, PROGRAMS, REPORT, RUN, SOURCE, line_of, mpirun, row, run, table

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


@pytest.fixture(scope="module")
def uneven(recorded, tmp_path_factory):
    program = tmp_path_factory.mktemp("uneven") / "uneven"
    run("mpicc.openmpi", "-g", "-o", program, SOURCE / "tests/jobs/programs/uneven.c")
    return recorded(*mpirun(2), program)


def times(text):
    """The times in a text, each as exact as its three digits are."""
    return [pytest.approx(float(number) * UNITS[unit], rel=0.006)
            for number, unit in re.findall(r"([\d.]+) ([nµm]?s)", text)]


def marked_line(page):
    _, number, text = page.texts("#detail .excerpt .marked td")
    return int(number), text


@pytest.mark.firefox
def test_a_finding_opens_its_moment_ranks_and_hot_line(page, uneven):
    finding = row(table("findings", source=uneven), kind="imbalance")
    hot_line = line_of("uneven.c", "The hot line")
    assert finding["hot_line"].endswith(hot_line)
    assert finding["location"].endswith(line_of("uneven.c", "void smooth"))
    page.open(uneven / "page.html")
    page.each("#findings details", "e.open = true")
    assert page.text("#findings [data-kind=imbalance] .hot-line") == hot_line
    page.click("#findings [data-kind=imbalance] .evidence")
    for _ in range(2):
        state, moment = page.state(), [finding["begin_ns"], finding["end_ns"]]
        assert (state["tab"], state["spotlight"]) == ("timeline", {"time": moment, "ranks": [1, 0]})
        assert state["view"][0] < moment[0] and moment[1] <= state["view"][1]
        number, text = marked_line(page)
        assert f"uneven.c:{number}" == hot_line and "The hot line" in text
        assert finding["message"] in page.text("#detail .finding")
        page.reload()
    page.back()
    assert page.each("#detail, #findings", "e.checkVisibility()") == [True, False]


def test_a_finding_without_a_line_leads_to_its_wait(page, made_up):
    page.open(made_up(2) / "page.html")  # In each 100 ms, rank 0 computes for 40 and rank 1 for 60.
    assert table("findings", source=made_up(2))[0]["hot_line"] is None
    page.click("#findings li:first-child .evidence")
    # The waits are equal, and the first is passed over, as it could be the start-up's.
    assert page.state()["spotlight"] == {"time": [140_000_000, 160_000_000], "ranks": [1, 0]}
    page.click("#detail .figures.chip")
    assert page.text(".chooser [aria-current=true]") == "waits"


def test_a_functions_view_equals_the_command_line(page, uneven):
    page.open(uneven / "page.html", tab="tables")
    page.click("#tables td a", "smooth")
    smooth = row(table("functions", source=uneven), name="smooth")
    own, total, share = page.texts("#detail dd")[:3]
    assert [smooth["self_wall_ns"], smooth["net_wall_ns"]] == times(own + total)
    assert share == f"{smooth['wall_share']:.1%}"
    assert "The hot line" in marked_line(page)[1]
    paths = [node for node in table("call_tree", source=uneven) if node["name"] == "smooth"]
    assert len(paths) == 2
    for node in paths:
        (caller,) = [item for item in page.texts("#detail .callers li") if
                     Path(node["called_at"]).name in item]
        assert [node["net_wall_ns"]] == times(caller.split(Path(node["called_at"]).name)[1])
    by_rank = {r["rank"]: r["net_wall_ns"] for r in table("functions", "--by-rank", source=uneven)
               if r["name"] == "smooth"}
    most, least = max(by_rank.values()), min(by_rank.values())
    assert [most, (most + least) / 2, least] == times(page.text("#detail .spread .readout"))
    assert "record with --roofline" in page.text("#detail .roofline")

    page.press("#detail .spread svg", Keys.RIGHT, Keys.ENTER)
    assert page.state()["selection"]["ranks"] == [0]
    assert [by_rank[0]] == times(page.texts("#detail dd")[1])
    page.click("#detail .callers a", "main")
    assert "On the fine grid" in marked_line(page)[1]
    page.click("#detail .callees a", "MPI_Barrier")
    barrier = row(table("mpi", "--ranks", 0, source=uneven), name="MPI_Barrier")
    assert page.texts("#detail dd")[0] == "2"
    assert [barrier["total_ns"]] == times(page.texts("#detail dd")[1])
    page.press("#detail", Keys.ESCAPE)
    assert "opened" not in page.state() and page.texts("#tables td a:focus") == ["smooth"]


def test_methods_of_one_name_are_told_apart(page):
    Path("lists.py").write_text(
        "import time\n"
        "def spin():\n    end = time.thread_time() + 0.1\n"
        "    while time.thread_time() < end: sum(range(1 << 20))\n"  # See programs/cpu_span.h.
        "def build(): spin()\n"
        "half = build\n"
        "def build(): spin()\n"
        "half(); build()\n")
    run(RUN, "/usr/bin/python3", "lists.py")
    page.export(tab="tables", **{"table.name": "call_tree", "table.filter": "build"})
    names = [name for name in page.column("name") if name.startswith("build")]
    assert sorted(names) == ["build (lists.py:5)", "build (lists.py:7)"]
    for line in (5, 7):
        page.click("#tables td a", f"build (lists.py:{line})")
        assert marked_line(page) == (line, "def build(): spin()")


def test_narrow_frames_of_two_methods_keep_their_classes(page):
    lists = [f"{kind}NeighbourListWithNewtonsLaw" for kind in ("Half", "Full")]
    Path("lists.cpp").write_text("".join(
        f"struct {name} {{ void build() {{ WORK(100); }} }};\n" for name in lists) +
        f"int main() {{ {lists[0]}().build(); {lists[1]}().build(); WORK(500); }}")
    run("g++", "-g", "-include", SOURCES / "work.h", "lists.cpp")
    run(RUN, "-F", 1000, "./a.out")
    page.export(tab="flame", **{"flame.weight": "cpu"})
    labels = sorted(text for text in page.texts("#flame text") if text.endswith("build"))
    assert [re.sub("Nei.*…", "…", text) for text in labels] == ["Full…::build", "Half…::build"]


def test_a_loops_view_has_its_verdict_in_words(page):
    """The triad moved 43 GB/s through L1, which these ceilings make its roof."""
    shutil.copytree(SOURCE / "tests/fixtures/format-1-collectors/loops", OUT)
    kind = re.search(r'node type="(\w+)"', run(REPORT, "--dump").stdout)[1]
    roofs = {"l1": 48, "l2": 4000, "l3": 4000, "dram": 4000, "fp64_fma": 100, "fp32_fma": 200}
    Path(OUT, "a.ceilings").write_text("\n".join([
        "hpcprof-ceilings 1", f"type {kind}", "node_cores 2", "cpus 2", "time 9999999999",
        *(f"ceiling {name} {threads} {1000 * threads * rate} quiet"
          for name, rate in roofs.items() for threads in (1, 2)), "end"]))
    loop = table("loops")[0]
    assert loop["verdict"].startswith("Bound by loads and stores in L1")
    page.export(tab="roofline")
    assert page.texts("#roofline li .verdict")[-1] == loop["verdict"]
    page.press("[data-table=loops] .point", Keys.ENTER)
    verdict = page.text("#detail .verdict")
    assert loop["verdict"] in verdict and loop["advice"] in verdict and "GFLOP/s" in verdict
    assert marked_line(page)[0] == 39


def test_a_kernels_three_times_are_explained(page, old_page):
    page.open(old_page("gpu"), tab="tables", **{"table.name": "kernels"})
    page.click("#tables td a", "triad(double*)")
    assert re.search(r"10 launches took 1\.50 ms.* 450 µs in launches that were measured.* "
                     r"only the 7 that ran undisturbed: 1\.05 ms", page.text("#detail .times"))
    assert page.texts("#detail dd")[:2] == ["10", "1.05 ms"]


@needs_double
def test_a_kernels_view_has_its_verdict_and_its_counters(page):
    run(*profiled("--set", "full", "--replay-mode", "kernel", "-k", "triad|chain", SCENARIOS,
                  "known", 4))
    page.export(tab="roofline")
    verdicts = page.texts("#roofline li .verdict")
    assert verdicts[0] == "Bound by memory: it reaches 80.0% of DRAM's bandwidth."
    assert verdicts[1].startswith("Nearest to its arithmetic roof, but it reaches only 50.0%")
    page.click("#roofline li a", "triad(double*)")
    assert page.text("#detail .verdict") == verdicts[0]
    printed = run(REPORT, "--kernel", "triad").stdout
    for title in ("Occupancy", "Caches"):
        lines = printed.split(f"\n{title}")[1].split("\n\n")[0].splitlines()[1:]
        shown = page.texts(f"#detail .{title.lower()} li")
        assert len(shown) == len(lines) > 0
        for line, item in zip(lines, shown):
            label, value = line[:24].strip(), line[24:].split()[0]
            assert item.startswith(label) and item.endswith(value.rstrip(":"))


@needs_double
def test_a_kernels_view_has_its_lines_with_their_stalls(page):
    run(RUN, "-F", 0, "--pc-sampling", PROGRAMS / "sampling_scenarios", "lines",
        PROGRAMS / "lines.cubin", DOUBLE_NODE=os.getpid())
    page.export(opened={"kind": "kernel", "name": "spin_triad"})
    assert re.search(r"a\[i\] =.*long_scoreboard$", marked_line(page)[1])
    # Of its 80,000 samples, 40,000 wait for memory and 20,000 for something that has no name.
    assert page.texts("#detail .stalls li") == ["long_scoreboard 50.0%", "other 25.0%"]


def test_predictions_and_the_resident_size_are_shown(page, uneven):
    page.export("--what-if", "smooth=2x", source=uneven)
    (change,) = table("what_if", "--what-if", "smooth=2x", source=uneven)
    shown = page.text("#what-if li").removeprefix("smooth=2x")
    assert [change["predicted_ns"], change["base_ns"]] == times(shown)
    page.tab("tables")
    page.click("[data-table=memory]")
    top = max(table("memory", source=uneven), key=lambda moment: moment["resident_bytes"])
    assert f"{top['resident_bytes'] / 2**20:.1f} MiB" in page.text("#tables .readout")


def test_gpu_busy_says_what_time_it_covers(page, old_page):
    page.open(old_page("gpu"))
    assert re.search(r"GPU busy4\.9%Kernels ran for 2\.45 ms of the 49\.6 ms in which it was "
                     r"traced, which is 16\.\d% of the run", page.text("#gauges"))
    # The first launch was replayed, and was held from 15.58 ms after the process began.
    assert "recorded, 15.6 ms of it before the first" in page.text("#findings")
