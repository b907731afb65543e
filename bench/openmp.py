"""What tracing OpenMP costs a program."""

import statistics

from measuring import ONE_CORE, OURS, PROGRAMS, SOURCE, Command, best, figures, run, total

# EZTrace's module for each runtime, and the constructs that it sees in a program that was not built
# with eztrace_cc.
RUNTIMES = {"libgomp": ("gcc", "openmp", {"region", "critical"}),
            "libomp": ("clang", "ompt", {"region", "barrier", "loop", "critical", "lock", "task"})}

# Each with its threads, and the clock reads that timing it takes in the thread that needs most. The
# opener of a team reads the clock around the region, and around its own part.
CONSTRUCTS = [("region", 1, 2), ("region", 2, 4), ("barrier", 2, 2), ("loop", 2, 2),
              ("critical", 1, 2), ("lock", 1, 2), ("task", 1, 2)]

# Where libgomp's team lies in its cache lines changes a region's time by more than any tool adds.
PADDINGS = [0, 16, 32, 48]


def medians(job: Command, pin: Command, tools: list[Command]) -> list[float]:
    """Not the fastest, since a virtual machine's two cores are now and then close to each other."""
    rounds = [[figures("ns_each", run(*pin, *tool, *job, padding))[0] for tool in tools]
              for padding in PADDINGS * (2 if "region" in job else 1)]
    return [statistics.median(times) for times in zip(*rounds)]


def openmp() -> None:
    """Empty constructs. Our threads share the cores of the program's."""
    (pair,) = best(lambda _: figures("ns_per_pair", run(PROGRAMS / "clock_cost"))[0], [])
    print(f"two reads of the clock: {pair:.0f} ns")
    print("runtime  construct  threads    alone  EZTrace adds  hpcprof adds  a thread  "
          "times the floor  bytes each")
    for runtime, (compiler, module, seen) in RUNTIMES.items():
        run(compiler, "-O2", "-fopenmp", SOURCE / "region_cost.c", "-o", "region_cost")
        for construct, threads, reads in CONSTRUCTS:
            pin, job = ONE_CORE if threads == 1 else [], ["./region_cost", construct, threads]
            peers: list[Command] = [["eztrace", "-t", module, "-o", "peer"]] * (construct in seen)
            alone, *peer, ours = medians(job, pin, [[], *peers, OURS])
            (count,) = figures("constructs", run(*pin, *OURS, *job, 0))
            theirs = f"{peer[0] - alone:.0f} ns" if peer else "not traced"
            print(f"{runtime:8} {construct:10} {threads:7} {alone:5.0f} ns {theirs:>13} "
                  f"{ours - alone:10.0f} ns {(ours - alone) / threads:6.0f} ns "
                  f"{(ours - alone) / (reads * pair / 2):16.1f} "
                  f"{total('health', 'file_bytes') / count:11.1f}", flush=True)
