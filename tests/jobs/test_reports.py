"""Reports on real recordings: copies, rebuilt binaries, damage and hostile names."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest

from compiling import SOURCES
from jobs import (OUT, PROCESS, PROGRAMS, REPORT, RUN, calls, mpirun, record_files, row, run,
                  scenario, seconds_in, table, trace)

WITH_WORK = ["-include", SOURCES / "work.h"]


def test_a_copy_reports_without_the_binary():
    shutil.copy(PROCESS, "app")
    run(RUN, "./app", "wander")
    before = table("functions")
    shutil.copytree(OUT, "copy")
    Path("app").unlink()
    assert table("functions", source="copy") == before
    assert "first_part" in [function["name"] for function in before]


def test_a_rebuilt_binary_gives_no_wrong_names():
    shutil.copy(PROCESS, "app")
    run(RUN, "./app", "wander")
    shutil.copy(PROGRAMS / "signal_scenarios", "app")
    shutil.rmtree(next(Path(OUT).glob("*/names")))
    assert all(function["location"] is None and "+0x" in function["name"]
               for function in table("functions") if function["module"] == "app")
    in_app = sum(r["self_ns"] for r in table("functions") if r["module"] == "app") / 1e9
    assert seconds_in("__libc_start_main") >= in_app > 0
    done = run(REPORT)
    assert "rebuilt" in done.stdout + done.stderr
    assert "with -g" not in done.stdout


def test_damage_anywhere_is_noticed_and_spares_the_rest():
    run(RUN, *scenario("ring", 100_000, ranks=1))
    (file,) = record_files()
    whole = file.read_bytes()
    for at in range(0, len(whole), len(whole) // 25):
        file.write_bytes(whole[:at] + b"\xff" * 8 + whole[at + 8:])
        done = run(REPORT, "-r", "mpi", "-f", "json")
        assert file.name in done.stderr
        assert 80_000 <= calls()["MPI_Send"][0] <= 100_000


def test_piped_text_is_as_wide_as_columns_says():
    name = "a_function_" + "with_a_long_name_" * 9
    Path("app.c").write_text(f"void {name}(void) {{ WORK(300); }} int main() {{ {name}(); }}")
    run("gcc", *WITH_WORK, "-g", "app.c")
    run(RUN, "./a.out")
    for options in ([], ["-r", "functions"]):
        usual = run(REPORT, *options, COLUMNS="").stdout
        assert name not in usual
        assert name in run(REPORT, *options, COLUMNS=300).stdout
        for columns in (40, -300, "wide"):
            assert run(REPORT, *options, COLUMNS=columns).stdout == usual


def test_names_stay_text():
    name = "=a\"b\\c,d;<&>'\n\x1b[31mé"
    shutil.copy(PROCESS, name)
    run(RUN, f"./{name}", "wander", b"\xff".decode(errors="surrogateescape"))
    assert name in [function["module"] for function in table("functions")]
    rows = csv.DictReader(io.StringIO(run(REPORT, "-r", "functions", "-f", "csv").stdout))
    assert "'" + name in [function["module"] for function in rows]
    assert "\x1b" not in run(REPORT).stdout + run(REPORT, "--dump").stdout
    assert "first_part" in json.dumps([event.get("name") for event in trace()])


def test_discarded_code_lends_no_line_to_real_code():
    unused = "".join(f"  sink = {n};\n" for n in range(1500))
    Path("app.c").write_text("#include <mpi.h>\nvolatile int sink;\n"
                             f"void unused(void) {{\n{unused}}}\n"
                             "int main(void) { MPI_Init(0, 0); MPI_Finalize(); }\n")
    run("mpicc.openmpi", "-g", "-O1", "-ffunction-sections", "-Wl,--gc-sections", "app.c")
    run(RUN, *mpirun(1), "./a.out")
    site = row(table("mpi_sites"), name="MPI_Init", function="main")
    assert site["location"] is None or site["location"].endswith("app.c:1505")


def test_shortened_names_keep_the_function_and_differ():
    name = "CalcHourglassControlForElems"
    region = '_Pragma("omp parallel") spin();'
    Path("app.cpp").write_text(f"""
        #include <unistd.h>
        #define spin() WORK(40)
        template <class> struct A{"_very" * 30}_long_type {{}};
        template <class T> [[gnu::noipa]] void run() {{ spin(); }}
        [[gnu::noipa]] void {name}{"AndMore" * 20}() {{ {region * 5} }}
        int main() {{
          usleep(150000);  // On a busy machine, the recording thread starts the ticks late.
          {name}{"AndMore" * 20}();
          run<A{"_very" * 30}_long_type<float>>();
          run<A{"_very" * 30}_long_type<double>>();
        }}""")
    run("g++", *WITH_WORK, "-g", "-O1", "-fopenmp", "-fno-ipa-icf", "app.cpp")
    run(RUN, "-F", 2000, "./a.out")
    for options in ([], ["-r", "functions"], ["-r", "call_tree"]):
        text = run(REPORT, *options).stdout
        assert set(re.findall(rf" {name[:12]}\S*\.\.(\d) ", text)) == set("01234"), text
        assert re.search(r" run<>\.\.float ", text) and re.search(r" run<>\.\.double ", text), text
    run(REPORT, "--export", "html", "-o", "page.html")
    assert '"void run\\u003c>..float"' in Path("page.html").read_text()


@pytest.mark.parametrize("flags, library, hot, advised", [
    ([], "libwork.so", "main", "a.out"), (["-g"], "libwork.so", "work", "libwork.so"),
    (["-g"], "libwork.so", "main", None), ([], "site-packages/libwork.so", "work", None)])
def test_g_is_advised_only_for_the_programs_own_hot_code(flags, library, hot, advised):
    ms = {"main": 1, "work": 1, hot: 300}
    Path("site-packages").mkdir()
    Path("work.c").write_text(f"void work(void) {{ WORK({ms['work']}); }}")
    Path("app.c").write_text(f"void work(void); int main() {{ work(); WORK({ms['main']}); }}")
    run("gcc", *WITH_WORK, "-shared", "-fPIC", "work.c", "-o", library)
    run("gcc", *WITH_WORK, *flags, "app.c", Path(library).resolve())
    run(RUN, "-F", 5000, "./a.out")
    run(REPORT, "--export", "html", "-o", "page.html")
    advice = re.compile(r"lines of (.*?), compile \w+ with -g")
    for text in (run(REPORT).stdout, run(REPORT, "-r", "call_tree").stdout):
        assert advice.findall(text) == [advised] * bool(advised)
    # Each of the page's tables carries its own advice.
    assert set(advice.findall(Path("page.html").read_text())) == {advised} - {None}
