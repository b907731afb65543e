"""The page's selection, and what follows it: the lists, the flame graph, the lines and the matrix.

Figures are held against hpcprof-report's for the options that the selection bar shows.
"""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from compiling import SOURCES
from jobs import REPORT, RUN, SOURCE, mpirun, row, run, table, wait_until
from test_hangs import running

WHOLE = dict(time=None, steps=None, ranks=None, threads=None)
UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("phases") / "phases"
    run("mpicc.openmpi", "-g", SOURCES / "uneven_steps.c", "-o", path, "-lm")
    return path


@pytest.fixture(scope="module")
def phases(recorded, program):
    """programs/names/uneven_steps.c says what it does."""
    return recorded("-F", 1000, *mpirun(2), program)


def selection(**dimensions):
    return {**WHOLE, **dimensions}


def type_in(page, name, text):
    field = f"#selection input[name={name}]"
    page.each(field, "e.select()")
    page.press(field, text or Keys.DELETE, Keys.ENTER)


def choose(page, name, value):
    Select(page.one(f"select[name={name}]")).select_by_value(value)
    page.settle()


def options_of(page):
    return page.text("#selection code").split()


def listed(page, name, figure="amount"):
    """The exact figures of a list, by name. Rows of one name are added up."""
    sums = Counter()
    cells = f"[e.querySelector('.name').textContent, e.querySelector('.{figure}').title]"
    for label, exact in page.each(f"[data-list={name}] li", cells):
        sums[label] += int(re.sub(r"\D", "", exact))
    return sums


def figures(rows, name, column):
    sums = Counter()
    for r in rows:
        if r[name] is not None:
            sums[Path(r[name]).name if name == "location" else r[name]] += r[column]
    return +sums


def assert_is_top_of(shown, expected):
    assert shown and all(expected[name] == ns for name, ns in shown.items()), (shown, expected)
    assert sorted(shown.values())[::-1] == sorted(expected.values())[::-1][:len(shown)]


def percents(text):
    """A share that would round to 0 is shown as "<0.1%"."""
    return [float(number) for number in re.findall(r"([\d.]+)%", text.replace("<0.1%", "0%"))]


def times(text):
    return [float(number) * UNITS[unit]
            for number, unit in re.findall(r"([\d.]+) (ns|µs|ms|s)\b", text)]


def frames(page, name, expression):
    return page.each("#flame .frame", f"e.textContent == '{name}' ? [{expression}] : []")


def widths(page, name):
    return [float(w[0][:-1]) for w in frames(page, name, "e.getAttribute('width')") if w]


def change_of(page, name):
    """"more", "less" or "same"."""
    (classes,) = [c[0] for c in frames(page, name, "e.getAttribute('class')") if c]
    return re.search("more|less|same", classes)[0]


def search(page, text):
    page.each("#flame input", "e.select()")
    page.press("#flame input", text)
    return page.text("#flame output")


@pytest.mark.firefox
def test_the_lists_have_the_command_lines_figures_for_a_typed_selection(page, phases):
    init_ns = row(table("mpi", source=phases), name="MPI_Init")["max_ns"]
    loop_ns = max(r["wall_ns"] for r in table("ranks", source=phases)) - init_ns
    begin, end = init_ns + loop_ns // 5, init_ns + loop_ns * 4 // 5
    long = {"lists.long": ["functions", "modules", "lines", "waits"]}
    page.open(phases / "page.html", **long)
    assert page.text("#top .covers") == "Covers the whole run. " and options_of(page) == []
    assert page.each("#findings .cut", "e.hidden") == [True]
    type_in(page, "from", f"{begin}ns")
    assert page.each("#findings .cut", "e.hidden") == [False]
    type_in(page, "to", f"{end}ns")
    type_in(page, "ranks", "0")
    assert page.state()["selection"] == selection(time=[begin, end], ranks=[0])
    assert re.match(r"Covers rank 0, [\d.]+ s to [\d.]+ s\. $", page.text("#top .covers"))
    options = options_of(page)
    assert options[:2] == ["--ranks", "0"] and options[2::2] == ["--from", "--to"]
    tables = json.loads(run(REPORT, phases, "-r", "modules,lines,mpi,waits", "-f", "json",
                            *options).stdout)["tables"]
    for name, key, column in (("modules", "module", "self_wall_ns"), ("mpi", "name", "total_ns"),
                              ("lines", "location", "charged_ns"), ("waits", "name", "wait_ns")):
        assert_is_top_of(listed(page, name), figures(tables[name], key, column))
    assert page.texts("#top .cut") == [
        "This list cannot follow the selection. It covers rank 0, the whole time."]
    assert page.texts("[data-list=critical_path] .cut") != []

    functions = listed(page, "functions")
    assert "growing" in functions and "uneven" not in functions
    page.export(*options, source=phases, **long)  # Its list comes from the overview's table.
    assert functions == pytest.approx(listed(page, "functions"), abs=10)
    assert options_of(page) == options


def test_steps_and_threads_are_selected_and_bad_input_is_refused(page, phases):
    page.open(phases / "page.html")
    for name, text, complaint in (("ranks", "7", "only ranks 0-1"), ("ranks", "1-", "0,4-7"),
                                  ("from", "soon", "1.5s"), ("from", "9999", "covers only"),
                                  ("steps", "500", "has steps 0-")):
        type_in(page, name, text)
        assert complaint in page.text("#selection output") and "selection" not in page.state()
        page.press(f"#selection input[name={name}]", Keys.ESCAPE)
    type_in(page, "steps", "12-15")
    assert options_of(page) == ["--steps", "12-15"]
    assert listed(page, "mpi") == figures(table("mpi", "--steps", "12-15", source=phases),
                                          "name", "total_ns")
    page.click("#selection button", "Clear")
    assert "selection" not in page.state()
    type_in(page, "threads", "2-99")  # Those of MPI.
    assert "uneven" not in listed(page, "functions") and listed(page, "mpi") == {}
    assert "no option for threads" in page.one("#selection").text
    type_in(page, "threads", "1")
    assert "uneven" in listed(page, "functions")


def test_time_by_library_and_the_searchs_shares(page, phases):
    libm = row(table("modules", source=phases), module="libm.so.6")
    page.open(phases / "page.html", **{"lists.long": ["modules"]})
    assert listed(page, "modules")["libm.so.6"] == libm["self_wall_ns"] > 0
    page.tab("flame")
    shares = pytest.approx([100 * libm["wall_share"], 100 * libm["self_wall_share"]], abs=0.051)
    assert percents(search(page, "libm.so")) == shares
    choose(page, "group", "library")
    choose(page, "view", "callees")
    assert percents(page.text("#flame output")) == shares
    assert widths(page, "libm.so.6")[0] == pytest.approx(100 * libm["self_wall_share"])
    assert "growing" not in page.texts("#flame text")


@pytest.mark.firefox
def test_the_flame_graph_follows_turns_weighs_and_leads_to_a_function(page, phases):
    functions = table("functions", "--ranks", 1, source=phases)
    uneven, nap = row(functions, name="uneven"), row(functions, name="nap")
    page.open(phases / "page.html", tab="flame", selection=selection(ranks=[1]))
    assert widths(page, "uneven") == [pytest.approx(100 * uneven["wall_share"])]
    assert percents(search(page, '"nap"'))[0] == pytest.approx(100 * nap["wall_share"], abs=0.051)
    assert search(page, '"na"') == "no match"
    search(page, Keys.DELETE)
    choose(page, "weigh", "cpu")
    assert widths(page, "uneven") == [pytest.approx(100 * uneven["total_share"])]
    choose(page, "view", "callees")
    assert widths(page, "uneven")[0] == pytest.approx(100 * uneven["self_share"])
    page.click("#flame text", "uneven")
    page.reload()
    assert page.texts("#flame text")[:3] == ["all", "uneven", "main"]
    page.click("#flame button", "Show all")
    assert page.driver.switch_to.active_element.text == "Show all"
    page.back()
    page.press("#flame .frames > svg", Keys.DOWN)
    assert "in uneven under: main" in page.text("#flame .readout")
    page.press("#flame .frames > svg", Keys.ESCAPE)
    assert "flame.zoom" not in page.state()
    page.back()
    page.press("#flame .frames > svg", Keys.DOWN, Keys.ENTER)
    assert len(page.state()["flame.zoom"]) == 2
    page.click("#flame .readout a")
    assert page.state()["opened"] == dict(kind="function", name="main", module="phases")


def test_the_flame_graph_weighs_by_bytes(page):
    """Blocks this large are always sampled, so the shares are near 3/4 and 1/4."""
    Path("app.c").write_text(
        "#include <stdlib.h>\n#include <unistd.h>\n"
        "void large(void) { free(malloc(48 << 20)); }\n"
        "void small(void) { free(malloc(16 << 20)); usleep(20000); }\n"
        "int main(void) { for (int i = 0; i < 10; ++i) large(), small(); }\n")
    run("cc", "-g", "-fno-builtin", "app.c")
    run(RUN, "-t", "+heap", "./a.out")
    page.export(tab="flame")
    assert widths(page, "small")[0] > 50
    choose(page, "weigh", "bytes")
    assert widths(page, "large") + widths(page, "small") == pytest.approx([75, 25], abs=1)
    page.tab("summary")
    assert listed(page, "allocations") == figures(table("allocations"), "name", "allocated_bytes")


def test_ranks_can_be_kept_apart(page, phases):
    page.open(phases / "page.html", tab="flame", **{"flame.view": "ranks"})
    functions = table("functions", "--by-rank", source=phases)
    assert widths(page, "rank 1") == [pytest.approx(
        100 * sum(r["self_wall_share"] for r in functions if r["rank"] == 1))]


def luminance(colour):
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    return sum(weight * part ** 2.2 for weight, part in zip((0.2126, 0.7152, 0.0722), parts)) + 0.05


def test_a_deep_match_is_scrolled_to_and_matches_are_readable_in_the_dark(page, phases):
    def is_in_view():
        return page.each("#flame .match", "(({x, y, width, height}) => e.contains(document"
                         ".elementFromPoint(x + width / 2, y + height / 2)))"
                         "(e.querySelector('rect').getBoundingClientRect())")

    page.open(phases / "page.html", tab="flame", theme="dark")
    search(page, "at_the_bottom")
    page.press("#flame input", Keys.ENTER)
    assert widths(page, "at_the_bottom") == [100] and is_in_view() == [True]
    search(page, "descend")  # They are callers of the zoomed frame, which are otherwise faded.
    styles = page.each("#flame .match", "[...e.children].flatMap((part) => "
                       "[getComputedStyle(part).fill, getComputedStyle(part).opacity])")
    assert len(styles) == 61
    for ground, opacity, ink, _ in styles:
        assert opacity == "1" and luminance(ground) / luminance(ink) > 7


def test_a_thin_match_is_marked(page, made_up):
    page.open(made_up(20) / "page.html", tab="flame")  # 600 functions share the width.
    name = table("functions", source=made_up(20))[500]["name"]
    assert search(page, f'"{name}"').startswith("0.1%")
    for mark in ("#flame .match rect", "#flame .match-strip i"):
        assert page.each(mark, "e.getBoundingClientRect().width") == [pytest.approx(4, abs=0.1)]


def test_two_selections_make_a_differential_flame_graph(page, phases):
    page.open(phases / "page.html", tab="flame", selection=selection(ranks=[0]))
    choose(page, "weigh", "cpu")
    page.click("#selection button", "Keep as base")
    type_in(page, "ranks", "1")
    assert (change_of(page, "uneven"), change_of(page, "growing")) == ("more", "same")
    functions = table("functions", "--by-rank", source=phases)
    assert times(search(page, "growing"))[:2] == pytest.approx(
        [row(functions, name="growing", rank=rank)["total_ns"] for rank in (0, 1)], rel=0.005)
    assert any(text.startswith("uneven: 0 ns → ") for text in page.texts(".largest-changes li"))
    page.click("#selection button", "Swap")
    assert change_of(page, "uneven") == "less"
    page.tab("summary")
    assert listed(page, "mpi", "base")["MPI_Allreduce"] == row(
        table("mpi", "--ranks", 1, source=phases), name="MPI_Allreduce")["total_ns"]

    page.open(phases / "page.html", tab="flame", selection=selection(steps=[12, 17]),
              base=selection(steps=[1, 8]), **{"flame.weight": "cpu"})
    assert options_of(page) == ["--steps", "12-17", "--base-steps", "1-8"]
    assert (change_of(page, "growing"), change_of(page, "uneven")) == ("more", "same")
    late = row(table("functions", "--steps", "12-17", source=phases), name="growing")["total_ns"]
    assert times(search(page, "growing"))[:2] == [0, pytest.approx(late / 2, rel=0.005)]
    page.click("#selection button", "Drop")
    assert page.texts(".largest-changes li") == []


def test_two_runs_or_stretches_are_compared_on_a_page(page, phases, recorded, program):
    slower = recorded("-F", 1000, *mpirun(2), program, 3)
    page.export("--diff", phases, source=slower, **{"flame.weight": "cpu"})
    changes = json.loads(run(REPORT, slower, "--diff", phases, "-f", "json").stdout)["tables"]
    growing = row(changes["diff_functions"], name="growing")
    (text,) = [t for t in page.texts("[data-list=diff_functions] li") if t.startswith("growing")]
    assert text.endswith("slower") and times(text) == pytest.approx(
        [growing[column] for column in ("base_ns", "new_ns", "change_ns")], rel=0.005)
    page.click("#changes a", "Differential flame graph")
    assert (change_of(page, "growing"), change_of(page, "uneven")) == ("more", "same")
    assert times(search(page, "growing"))[:2] == pytest.approx(
        [row(table("functions", source=source), name="growing")["total_ns"] / 2
         for source in (phases, slower)], rel=0.005)
    type_in(page, "ranks", "0")
    assert "cannot follow a selection" in page.text("#flame .cut") and widths(page, "uneven") == []

    page.export("--steps", "12-17", "--base-steps", "1-8", source=phases, tab="flame",
                **{"flame.weight": "cpu"})
    assert (change_of(page, "growing"), change_of(page, "uneven")) == ("more", "same")
    assert "scaled from 8 steps to 6" in page.text("#flame .readout")
    done = run(REPORT, slower, "--diff", phases, "--export", "folded", "-o", "stacks", status=2)
    assert "only --export html" in done.stderr


def test_threads_that_share_a_core_are_compared_by_cpu_time(page):
    Path("app.c").write_text("int main(void) {\n#pragma omp parallel num_threads(2)\nWORK(100); }")
    run("cc", "-fopenmp", "-include", SOURCES / "work.h", "app.c")
    run(RUN, "taskset", "-c", min(os.sched_getaffinity(0)), "./a.out")
    page.export(tab="flame", selection=selection(threads=[2]))
    assert page.each("select[name=weigh]", "e.value") == ["wall"]
    page.click("#selection button", "Keep as base")
    assert page.each("select[name=weigh]", "e.value") == ["cpu"]
    assert "waited for a core" in page.text("#flame .cut")


def hot_lines(page):
    """By the line's number: its three shares, its text and its function."""
    rows = page.each("#source tr.hot", "[...e.cells].map((cell) => cell.textContent)")
    return {int(number): ((percents(charged) or [0])[0], (percents(total) or [0])[0],
                          (percents(cpu) or [0])[0], text, function)
            for charged, total, cpu, number, text, function in rows}


def test_hot_lines_follow_and_have_their_text(page, phases):
    source = (SOURCES / "uneven_steps.c").read_text().splitlines()
    page.open(phases / "page.html", tab="source", selection=selection(ranks=[0]))
    lines = table("lines", "--ranks", 0, source=phases)
    shown = hot_lines(page)
    for number, (charged, total, _, text, function) in shown.items():
        line = row(lines, location=f"{SOURCES / 'uneven_steps.c'}:{number}")
        assert (text, function) == (source[number - 1], line["name"])
        assert (charged, max(total, charged)) == pytest.approx(
            (100 * line["charged_share"], 100 * line["wall_share"]), abs=0.051)
    functions = {function for *_, function in shown.values()}
    assert {"growing", "nap"} <= functions and "uneven" not in functions
    assert "-g" not in page.text("#source .covers + .note")


def test_a_python_line_has_the_shares_of_both_tables(page):
    Path("app.py").write_text("import hashlib, time\n"
                              "time.sleep(0.2)\n"
                              "while time.thread_time() < 0.2: hashlib.md5(bytes(1 << 20))\n")
    run(RUN, "/usr/bin/python3", "app.py")
    page.export(tab="source")
    location = f"{Path('app.py').resolve()}:3"
    charged, _, cpu, *_ = hot_lines(page)[3]
    assert (charged, cpu) == pytest.approx(
        (100 * row(table("lines"), location=location)["charged_share"],
         100 * row(table("python_lines"), location=location)["self_share"]), abs=0.051)
    assert page.texts("#source th")[:3] == ["charged% of wall", "with calls% of wall",
                                            "self% of CPU"]
    page.open("page.html", selection=selection(time=[1000, 10**12]))
    assert_is_top_of(Counter({"app.py:3": listed(page, "python_lines")["app.py:3"]}),
                     figures(table("python_lines"), "location", "self_ns"))


def test_a_g_build_is_not_told_to_build_with_g(page):
    """Its hot code is a stub without a name or a line, as those of the PLT are."""
    Path("stub.s").write_text(".text\n.globl stub\n.Lspin: .cfi_startproc\n"
                              "1: dec %rdi\njnz 1b\nret\n.cfi_endproc\n"
                              ".type stub, @function\nstub: .cfi_startproc\njmp .Lspin\n"
                              ".cfi_endproc\n.size stub, .-stub\n"
                              '.section .note.GNU-stack, ""\n')
    Path("app.c").write_text("long clock(void); void stub(long);\n"
                             "int main(void) { while (clock() < 2e5) stub(1000000); }\n")
    run("cc", "-c", "stub.s")
    for flags, is_advised in ((["-g"], False), ([], True)):
        run("cc", *flags, "app.c", "stub.o")
        run(RUN, "./a.out")
        page.export(tab="source")
        assert table("functions")[0]["name"].startswith("a.out+0x")
        assert ("compile it with -g" in page.text("#source")) == is_advised


def test_the_matrix_follows_and_tells_no_message_from_not_counted(page, phases, made_up):
    def cell(*keys):
        page.press("#matrix .area", *keys)
        return page.text("#matrix .readout")

    page.open(phases / "page.html", tab="matrix", selection=selection(steps=[12, 15]))
    assert row(table("messages", "--steps", "12-15", source=phases))["bytes"] == 48
    assert cell(Keys.RIGHT).startswith("rank 0 to rank 1: 48 B in 4 messages")
    assert cell(Keys.LEFT, Keys.DOWN) == "rank 1 to rank 0: no message"
    type_in(page, "ranks", "1")
    assert cell(Keys.UP, Keys.RIGHT) == (
        "rank 0 to rank 1: not counted, since rank 0 is not selected")

    page.export("--ranks", "2,3", source=made_up(4), tab="matrix")  # 25 messages for each pair.
    assert cell(Keys.DOWN) == "rank 1 to rank 0: not known, since rank 1 is not in this page"
    assert cell(Keys.DOWN).startswith("rank 2 to rank 0: 200 B in 25 messages")
    assert page.colour_at("#matrix canvas", 0.1, 0.6) == page.variable("heat-high")
    assert page.colour_at("#matrix canvas", 0.6, 0.1) is None


def test_a_hung_runs_waits_lead_with_the_calls_that_never_ended(page):
    def stands():
        report = run(REPORT, "-r", "open_calls", "-f", "json", status=None).stdout
        stuck = json.loads(report)["tables"]["open_calls"] if report else []
        return [r["name"] for r in stuck if r["open_ns"] > 3e8] == ["MPI_Barrier"] * 2

    Path("app.c").write_text(
        "#include <mpi.h>\nint main(void) { MPI_Comm other; int rank; MPI_Init(0, 0);\n"
        "MPI_Comm_rank(MPI_COMM_WORLD, &rank); MPI_Comm_dup(MPI_COMM_WORLD, &other);\n"
        "MPI_Barrier(rank == 0 ? other : MPI_COMM_WORLD); return 1; }\n")
    run("mpicc.openmpi", "-g", "app.c")
    with running(*mpirun(2), "./a.out") as launcher:
        assert wait_until(stands, launcher)
    stuck = row(table("open_calls"), rank=0)
    page.export()
    assert page.texts("[data-list=waits] .detail")[0].startswith("never ended: rank ")
    assert len([d for d in page.texts("[data-list=waits] .detail") if "app.c:4" in d]) == 2
    assert f"{stuck['open_ns']:,} ns" in page.each("[data-list=waits] .amount", "e.title")
    time = [stuck["since_ns"] + stuck["open_ns"] // 2, 10**12]
    page.open("page.html", selection=selection(time=time, ranks=[0]))
    cut = row(table("open_calls", *options_of(page)))["open_ns"]
    assert listed(page, "open_calls") == {"MPI_Barrier": cut}
    assert page.each("[data-list=waits] .amount", "e.title")[0] == f"{cut:,} ns"


def test_rows_keep_their_ranks_and_causes_and_table_links_lead_to_the_same_rows(page, phases):
    page.resize(900)
    page.open(phases / "page.html", **{"table.filter": "nothing"})
    assert page.each("#top li *", "getComputedStyle(e).display != 'inline' "
                     "&& e.scrollWidth > e.clientWidth + 1").count(True) == 0
    wait = r"rank 0 waits at uneven_steps.c:\d+ for rank 1, which was in uneven"
    assert any(re.fullmatch(wait, text)
               for text in page.texts("[data-list=waits] .detail"))
    assert all(text.startswith("rank ") for text in page.texts("[data-list=critical_path] .detail"))
    assert page.texts("[data-list=functions] .to-table") == []
    top = page.texts("[data-list=functions] .name")
    page.click("[data-list=functions] button", "more")
    longer = page.texts("[data-list=functions] .name")
    assert len(longer) > len(top) and longer[:len(top)] == top
    assert page.driver.switch_to.active_element.text == "fewer"
    calls = page.texts("[data-list=mpi] .name")
    page.click("[data-list=mpi] .to-table")
    assert page.column("name")[:len(calls)] == calls


def test_a_kernels_three_times_and_the_idle_time_are_explained(page):
    shutil.copytree(SOURCE / "tests/fixtures/format-1-collectors/gpu", "gpu")
    page.export(source="gpu")
    assert page.texts("[data-list=kernels] li")[0] == (
        "triad(double*) 7 of 10 launches, without the 3 replayed for counters. "
        "The roofline measured 450 µs, of 1.50 ms in all1.05 ms")
    idle_ns = sum(r["idle_ns"] for r in table("gpu_idle", source="gpu"))
    assert times(page.text("[data-list=gpu_idle] .note"))[0] == pytest.approx(idle_ns, rel=0.005)
    page.click("#selection button", "Keep as base")
    assert listed(page, "kernels", "base")["triad(double*)"] == 1_050_000
    assert "replayed or not timed add no time" in page.texts("[data-list=kernels] .detail")[0]
    page.click("[data-list=kernels] a", "triad(double*)")
    assert page.state()["opened"] == dict(kind="kernel", name="triad(double*)")


def test_kernels_follow_and_the_idle_list_says_that_it_cannot(page, made_up):
    page.open(made_up(2) / "page.html",
              selection=selection(time=[10_000_000, 210_000_000], ranks=[0]))
    assert sorted(listed(page, "kernels").values()) == [10_000_000, 10_000_000, 20_000_000]
    assert page.text("[data-list=gpu_idle] .cut").endswith("It covers the whole run.")
