"""What recording costs a program."""

import shutil
import statistics
import subprocess
from pathlib import Path

from measuring import (EZTRACE, ONE_CORE, OURS, PROGRAMS, REPORT, Command, best, figures,
                       mpirun, run, seconds, total, write_hpcc_input, write_melt, write_water)

CALLS = 3_000_000
PAIRS = 11


def calls() -> None:
    """The job and our threads all share one core."""
    (floor,) = best(lambda _: figures("ns_per_pair", run(PROGRAMS / "clock_cost"))[0], [])
    print(f"the floor, two reads of the clock: {floor:.0f} ns")
    print("language  call       alone  EZTrace adds  hpcprof adds  ratio  bytes a call")
    for language, program in (("C", "call_cost"), ("Fortran", "call_cost_fortran")):
        for kind in ("message", "allreduce", "poll"):
            job = [PROGRAMS / f"{program}.openmpi", kind, CALLS]
            core = [*ONE_CORE, *mpirun(1)]
            alone, peer, ours = best(
                lambda tool: figures("ns_per_call", run(*core, *tool, *job))[0], [], EZTRACE, OURS)
            print(f"{language:9} {kind:9} {alone:3.0f} ns {peer - alone:10.0f} ns "
                  f"{ours - alone:10.0f} ns {(ours - alone) / (peer - alone):6.2f} "
                  f"{total('health', 'file_bytes') / CALLS:13.2f}", flush=True)


def walks() -> None:
    """The walkers take turns in one signal handler, and so meet the same cache misses."""
    write_melt(2000)
    jobs: dict[str, Command] = {
        "LAMMPS": ["lmp", "-log", "none", "-in", "in.melt"],
        "Python": ["/usr/bin/python3", "-m", "timeit", "-n", 30, "-s", "import ast, inspect",
                   "ast.parse(inspect.getsource(inspect))"],
        "xz": ["xz", "-T1", "-kf", shutil.copy("/usr/bin/python3", "packed")]}
    print("program  walks  frames     ours  unw_step  ratio  unw_backtrace  ratio")
    for name, job in jobs.items():
        run("env", f"LD_PRELOAD={PROGRAMS / 'libunwind_oracle.so'}", *job)
        counts = {key: int(value) for key, value in map(str.split, open("oracle.txt"))}
        total_walks = sum(counts[key] for key in ("same", "cut", "wrong", "unjudged"))
        ours, step, fast = (counts[key] / (total_walks / 3) / 1000
                            for key in ("our_ns", "unw_step_ns", "unw_backtrace_ns"))
        print(f"{name:8} {total_walks:5} {counts['frames'] / total_walks:7.1f} {ours:5.1f} us "
              f"{step:6.1f} us {step / ours:6.1f} {fast:11.1f} us {fast / ours:6.1f}", flush=True)


def programs() -> None:
    """LAMMPS's melt example, for 20 times its own number of steps."""
    write_melt(5000)
    job: Command = ["/usr/bin/time", "-f", "peak_kib %M", "lmp", "-log", "none", "-in", "in.melt"]
    alone = max(figures("peak_kib", run(*mpirun(4), *job)))
    ours = max(figures("peak_kib", run(*OURS, *mpirun(4), *job)))
    size, samples = total("health", "file_bytes"), total("health", "samples")
    print(f"LAMMPS, 4 ranks: {size / total('mpi', 'calls'):.2f} bytes a call, samples included; "
          f"{total('health', 'complete_stacks', 'samples') / samples:.2%} of stacks complete; "
          f"{(ours - alone) / 1024:.1f} MiB more memory a rank")
    run(*OURS, "-t", "none", *mpirun(2), *job[3:])
    print(f"LAMMPS, 2 ranks, no MPI tracing: "
          f"{total('health', 'file_bytes') / total('health', 'samples'):.1f} bytes a sample")
    flood = [*job[:3], PROGRAMS / "call_cost.openmpi", "message", 10 * CALLS]
    alone, ours = (figures("peak_kib", run(*mpirun(1), *tool, *flood))[0] for tool in ([], OURS))
    print(f"call_cost, {10 * CALLS:,} calls: {(ours - alone) / 1024:.1f} MiB more memory")


def exports() -> None:
    run(*OURS, *mpirun(4), "lmp", "-log", "none", "-in", "/usr/share/lammps/examples/melt/in.melt")
    for kind in ("chrome", "perfetto", "otf2", "sqlite"):
        subprocess.check_call([REPORT, "ours", "--export", kind, "-o", kind])
        size = sum(f.stat().st_size for f in [Path(kind), *Path(kind).rglob("*")] if f.is_file())
        print(f"{kind:9} {size / total('mpi', 'calls'):5.1f} bytes a call, "
              f"{size / Path('chrome').stat().st_size:6.1%} of the JSON")


def overhead() -> None:
    """Wall time on 2 ranks, launch and exit included. Which run of a pair goes first alternates."""
    write_melt(7000)
    write_hpcc_input(1500, 2)
    write_water(1500)
    jobs: dict[str, Command] = {
        "LAMMPS": ["lmp", "-log", "none", "-in", "in.melt"],
        "hpcc": ["hpcc"],
        "GROMACS": ["gmx_mpi", "-nobackup", "mdrun", "-ntomp", 1, "-notunepme", "-dlb", "no"]}
    print("program   alone  calls a second a rank  added: median  quartiles")
    for name, job in jobs.items():
        pairs = []
        for number in range(PAIRS):
            shutil.rmtree("ours", ignore_errors=True)
            order = -1 if number % 2 else 1
            tools: list[Command] = [[], OURS]
            pairs.append([seconds(*tool, *mpirun(2), *job) for tool in tools[::order]][::order])
        low, median, high = statistics.quantiles(ours / alone - 1 for alone, ours in pairs)
        usual = statistics.median(alone for alone, _ in pairs)
        print(f"{name:8} {usual:4.1f} s {total('mpi', 'calls') / usual / 2:22,.0f} "
              f"{median:+14.1%}  {low:+.1%} to {high:+.1%}", flush=True)
