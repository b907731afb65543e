"""How fast a rank's file grows, what a day-long job keeps, and how well stretches describe it."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from measuring import (OURS, PROGRAMS, REPORT, Command, figures, mpirun, rows_of, run, total,
                       write_melt, write_water)

DAY, DEFAULT_LIMIT = 86_400, 1 << 30
HEADER_BYTES = 48


class Chunk(NamedTuple):
    kind: str
    last_ns: int
    size: int
    text: str


def largest_file() -> Path:
    return max(Path("ours").rglob("*.hpcprof"), key=lambda file: file.stat().st_size)


def chunks() -> list[Chunk]:
    dump = subprocess.check_output([REPORT, "--dump", largest_file()], text=True)
    found = re.findall(r"^chunk kind=(\w+) .* last_ns=(\d+) packed_bytes=(\d+).*\n((?:  .*\n)*)",
                       dump, flags=re.MULTILINE)
    return [Chunk(kind, int(ns), int(size) + HEADER_BYTES, text) for kind, ns, size, text in found]


def steady_rates() -> tuple[float, float]:
    """Bytes a second in all and of status chunks, between two flushes well inside the run."""
    every = chunks()
    flushes = [i for i, chunk in enumerate(every) if chunk.kind == "status"]
    first, last = flushes[len(flushes) // 3], flushes[-2]
    seconds = (every[last].last_ns - every[first].last_ns) / 1e9
    steady = every[first + 1:last + 1]
    return (sum(chunk.size for chunk in steady) / seconds,
            sum(chunk.size for chunk in steady if chunk.kind == "status") / seconds)


def largest_flush_of_totals() -> int:
    flushes, size, is_folded = [], 0, False
    for chunk in chunks():
        size += chunk.size if chunk.kind != "definitions" else 0
        is_folded |= "  sample_total " in chunk.text
        if chunk.kind == "status":
            flushes += [size] if is_folded else []
            size, is_folded = 0, False
    return max(flushes)


def waited_share() -> float:
    """Two runs differ in their waits, so each is taken as a share of its time in MPI."""
    return float(sum(row["wait_ns"] for row in rows_of("waits", notices=False))
                 / sum(row["total_ns"] for row in rows_of("mpi", notices=False)))


def project(name: str, job: Command) -> None:
    run(*OURS, *mpirun(2), *job)
    (rate, status_rate), size = steady_rates(), largest_file().stat().st_size
    whole_share, whole_messages = waited_share(), total("messages", "messages")
    limit = size // 2
    run(*OURS, "--max-size", limit, *mpirun(2), *job)
    flush_bytes = largest_flush_of_totals()
    messages = sum(row["messages"] for row in rows_of("messages", notices=False))
    print(f"{name}: {rate / 1e3:.1f} kB a second, {rate * DAY / 1e9:.2f} GB a rank a day, of which "
          f"status {status_rate * DAY / 1e6:.0f} MB. A flush of totals takes up to {flush_bytes} "
          f"bytes, or {2 * flush_bytes * DAY / 1e6:.0f} MB a day if it came twice a second")
    print(f"  with a limit of half its trace: {largest_file().stat().st_size / limit:.0%} of that "
          f"is used; {messages} messages against {whole_messages:.0f}; waits are "
          f"{waited_share():.1%} of MPI's time against {whole_share:.1%}")
    for days in (1, 7):
        model = run(PROGRAMS / "budget_model", DEFAULT_LIMIT, round(rate), flush_bytes, days * DAY)
        whole, stretches, listed, flush, size_then = (
            figures(key, model)[0]
            for key in ("whole_s", "stretches", "listed_s", "flush_s", "file_bytes"))
        print(f"  {24 * days} h at the default limit: whole for {whole / 3600:.1f} h, then "
              f"{stretches:.0f} stretches of {listed:.0f} s in all; flushes at most {flush:.0f} s "
              f"apart; {size_then / 2**20:.0f} MiB", flush=True)


def late_in_the_last_third() -> None:
    output = run(*OURS, "--max-size", "256K", *mpirun(2), PROGRAMS / "long_run.openmpi", 15_000,
                 300, 600)
    waited_ns = sum(row["wait_ns"] for row in rows_of("waits", notices=False)
                    if (row["causing_rank"], row["cause_function"]) == (1, "late_work"))
    found = [(row["kind"], row["name"]) for row in rows_of("findings", notices=False)]
    print(f"rank 1 late in the last third, at 256 KiB: {figures('late_seconds', output)[0]:.2f} s "
          f"planted, {waited_ns / 1e9:.2f} s of waits found; findings {found}")


def growth() -> None:
    write_melt(6000)
    project("LAMMPS", ["lmp", "-log", "none", "-in", "in.melt"])
    write_water(2000)
    project("GROMACS", ["gmx_mpi", "-nobackup", "mdrun", "-ntomp", 1, "-notunepme", "-dlb", "no"])
    late_in_the_last_third()
