"""Reports on real recordings: copies, rebuilt binaries, damage, hostile names and old formats."""

import csv
import io
import json
import shutil
from pathlib import Path

from jobs import (OUT, PROCESS, PROGRAMS, REPORT, RUN, calls, record_files, run, scenario,
                  seconds_in, table, trace)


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
    assert all(function["location"] is None and "+0x" in function["name"]
               for function in table("functions") if function["module"] == "app")
    assert seconds_in("__libc_start_main") > 0.2
    done = run(REPORT)
    assert "rebuilt" in done.stdout + done.stderr


def test_damage_anywhere_is_noticed_and_spares_the_rest():
    run(RUN, *scenario("ring", 100_000, ranks=1))
    (file,) = record_files()
    whole = file.read_bytes()
    for at in range(0, len(whole), len(whole) // 25):
        file.write_bytes(whole[:at] + b"\xff" * 8 + whole[at + 8:])
        done = run(REPORT, "-r", "mpi", "-f", "json")
        assert file.name in done.stderr
        assert 80_000 <= calls()["MPI_Send"][0] <= 100_000


def test_names_stay_text():
    name = "=a\"b\\c,d;<&>'\n\x1b[31mé"
    shutil.copy(PROCESS, name)
    run(RUN, f"./{name}", "wander", b"\xff".decode(errors="surrogateescape"))
    assert name in [function["module"] for function in table("functions")]
    rows = csv.DictReader(io.StringIO(run(REPORT, "-r", "functions", "-f", "csv").stdout))
    assert "'" + name in [function["module"] for function in rows]
    assert "\x1b" not in run(REPORT).stdout + run(REPORT, "--dump").stdout
    assert "first_part" in json.dumps([event.get("name") for event in trace()])
