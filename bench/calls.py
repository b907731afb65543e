"""What tracing MPI costs a call, and a real program.

The peer is EZTrace. The floor is bare_wrappers.c, which Fortran's bindings pass by.
"""

import shutil
import statistics

from measuring import (EZTRACE, ONE_CORE, OURS, PROGRAMS, Command, best, figures, mpirun, run,
                       seconds, total, write_hpcc_input, write_melt, write_water)
from ticks import GPERFTOOLS

CALLS = 3_000_000
BARE: Command = ["env", f"LD_PRELOAD={PROGRAMS / 'libbare_wrappers.so'}"]


def times_of(job: Command, *tools: Command) -> list[float]:
    """The job and the tool's threads all share one core."""
    return best(lambda tool: figures("ns_per_call", run(*ONE_CORE, *mpirun(1), *tool, *job))[0],
                *tools)


def calls() -> None:
    print("language  call       alone  floor adds  EZTrace adds  hpcprof adds  ratio floors  bytes")
    for kind in ("message", "allreduce", "poll"):
        bare, plain = times_of([PROGRAMS / "call_cost.openmpi", kind, CALLS], BARE, [])
        for language, program in (("C", "call_cost"), ("Fortran", "call_cost_fortran")):
            job = [PROGRAMS / f"{program}.openmpi", kind, CALLS]
            alone, peer, ours = times_of(job, [], EZTRACE, OURS)
            added, floor = ours - alone, bare - plain
            print(f"{language:9} {kind:9} {alone:3.0f} ns {floor:8.1f} ns {peer - alone:10.0f} ns "
                  f"{added:10.1f} ns {added / (peer - alone):6.2f} {added / floor:6.1f} "
                  f"{total('health', 'file_bytes') / CALLS:6.2f}", flush=True)


def requests() -> None:
    """EZTrace crashes on so many."""
    print("10,000 requests     alone  times as long: floor  hpcprof")
    for kind in ("testany", "waitany", "drain"):
        alone, bare, ours = times_of([PROGRAMS / "request_cost.openmpi", kind], [], BARE, OURS)
        print(f"{kind:15} {alone / 1000:6.1f} us {bare / alone:21.2f} {ours / alone:8.2f}",
              flush=True)


def print_overhead(name: str, job: Command, rounds: int, with_eztrace: bool = True) -> None:
    """Wall time on 2 ranks, launch and exit included. The order of the runs alternates."""
    tools = {"alone": [], "floor": BARE, "gperftools": GPERFTOOLS,
             **({"EZTrace": EZTRACE} if with_eztrace else {}), "hpcprof": OURS}
    times: dict[str, list[float]] = {tool: [] for tool in tools}
    for number in range(rounds):
        for directory in ("ours", "peer"):
            shutil.rmtree(directory, ignore_errors=True)
        for tool in list(tools)[::-1 if number % 2 else 1]:
            times[tool].append(seconds(*mpirun(2), *tools[tool], *job))
    alone = times.pop("alone")
    usual = statistics.median(alone)
    print(f"{name}: {usual:.1f} s alone, "
          f"{total('mpi', 'calls') / usual / 2:,.0f} MPI calls a second a rank")
    for tool, own in times.items():
        low, median, high = statistics.quantiles(one / plain - 1 for one, plain in zip(own, alone))
        print(f"  {tool:10} adds {median:+7.1%}, quartiles {low:+.1%} to {high:+.1%}", flush=True)


def hpcc() -> None:
    write_hpcc_input(1500, 2)
    print_overhead("hpcc", ["hpcc"], 11)


def overhead() -> None:
    write_melt(3000)
    write_water(600)
    print_overhead("LAMMPS", ["lmp", "-log", "none", "-in", "in.melt"], 7)
    print_overhead("GROMACS", ["gmx_mpi", "-nobackup", "mdrun", "-ntomp", 1, "-notunepme", "-dlb",
                               "no"], 7, with_eztrace=False)  # It crashes on GROMACS.
