"""What ticks, and the checks of threads that do not run, cost a job that makes few calls or none.

The peer is gperftools' CPU profiler at the same rate. The floor is the same ticks with an empty
handler.
"""

import os
import statistics
import time

from measuring import (EZTRACE, ONE_CORE, OURS, PROGRAMS, SOURCE, Command, best, figures, mpirun,
                       run, side_by_side)

FLOOR: Command = ["env", f"LD_PRELOAD={PROGRAMS / 'libempty_ticks.so'}"]
GPERFTOOLS: Command = ["env", "LD_PRELOAD=libprofiler.so.0", "CPUPROFILE=gperftools.prof",
                       "CPUPROFILE_FREQUENCY=199"]
TWO_CORES: Command = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
PYTHON: Command = ["/usr/bin/python3", SOURCE / "python_cost.py"]
LOADS = {"computes": ("deep", 0), "computes under 500 frames": ("deep", 500),
         "computes, with 30,000 mappings": ("mappings", 30_000),
         "makes system calls": ("calls", 0), "passes a byte between threads": ("switches", 0),
         "computes and sleeps in turns of 2 ms": ("turns", 2000),
         "sleeps in 2,001 threads": ("sleepers", 2000),
         "wakes 200 threads 10 times a second": ("pool", 200),
         "starts a thread each millisecond": ("threads", 1000)}


def print_stolen(job: Command, tools: dict[str, Command], rounds: int) -> None:
    """The share of its core that a spinning job loses. The tools' threads share that core."""
    tools = {"the floor": FLOOR, "gperftools": GPERFTOOLS, **tools}
    added = []
    for _ in range(rounds):
        alone, *others = (figures("percent", run(*ONE_CORE, *tool, *job))[0]
                          for tool in ([], *tools.values()))
        added.append([other - alone for other in others])
    floor = statistics.median(one[0] for one in added)
    for name, shares in zip(tools, zip(*added)):
        low, median, high = statistics.quantiles(shares)
        multiple = f"{median / floor:.1f} times the floor" if floor > 0 else "the floor is in noise"
        print(f"  {name:15} {median:5.2f}%  quartiles {low:5.2f}% to {high:5.2f}%  {multiple}",
              flush=True)


def ticks() -> None:
    print("a busy core loses")
    print_stolen([PROGRAMS / "stolen"], {"the default": OURS, "-F 0": [*OURS, "-F", 0],
                                         "--sampler perf": [*OURS, "--sampler", "perf"]}, 7)
    print("a program that                        our threads' share of a core  their wake-ups")
    for name, load in LOADS.items():
        spends_allowance = load[0] in ("switches", "turns", "pool")
        output = run(*OURS, PROGRAMS / "tick_loads", *load, 20 if spends_allowance else 1.5, 2.5)
        print(f"{name:37} {figures('own_percent', output)[0]:27.2f}% "
              f"{figures('wakeups', output)[0]:13.0f}/s", flush=True)
    job: Command = [PROGRAMS / "tick_loads", "threads", 0, 0.2, 0.3]
    alone, ours = best(lambda tool: figures("ns_per_step", run(*ONE_CORE, *tool, *job))[0] / 1000,
                       [], OURS)
    print(f"starting and joining a thread: {alone:.1f} us alone, "
          f"and hpcprof adds {ours - alone:.1f} us")


def python() -> None:
    """The gaps are steady. The CPU time also has what a tick does to the caches."""
    for depth in (0, 50):
        print(f"under {depth + 3} Python frames, a core loses")
        print_stolen([*PYTHON, "gaps", depth], {"the default": OURS}, 7)
        noise, ours = side_by_side([*PYTHON, "loop", depth], [], OURS)
        print(f"  a loop's CPU time: hpcprof adds {ours:.1%}, and a second plain run {noise:+.1%}",
              flush=True)
    alone, ours = best(
        lambda tool: figures("ns_per_call", run(*mpirun(1), *tool, *PYTHON, "calls"))[0], [], OURS)
    print(f"mpi4py's Barrier: {alone:.0f} ns alone, and hpcprof adds {ours - alone:.0f} ns")


def shared_cores() -> None:
    """64 ranks pass messages around a ring on two cores. Each tool wraps the ranks only."""
    def measure(tool: Command) -> tuple[float, float]:
        start = time.perf_counter()
        output = run(*TWO_CORES, *mpirun(64), "--bind-to", "none", "--mca", "mpi_yield_when_idle",
                     1, *tool, PROGRAMS / "ring.openmpi", 2000)
        return figures("seconds", output)[0], time.perf_counter() - start

    tools = {"alone": [], "the floor": FLOOR, "gperftools": GPERFTOOLS, "EZTrace": EZTRACE,
             "the default": OURS}
    rounds = [[measure(tool) for tool in tools.values()] for _ in range(3)]
    least = [[min(times) for times in zip(*runs)] for runs in zip(*rounds)]
    print("recording    the loop  of alone  of the floor  the whole job  of alone")
    for name, (loop, whole) in zip(tools, least):
        print(f"{name:12} {loop:6.2f} s {loop / least[0][0]:9.2f} {loop / least[1][0]:13.2f} "
              f"{whole:12.2f} s {whole / least[0][1]:9.2f}")
