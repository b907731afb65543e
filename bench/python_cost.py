"""python_cost.py loop DEPTH | gaps DEPTH | calls

The CPU time of a pure-Python loop, the share of a second that it loses as in stolen.c, or the CPU
time of an MPI call.
"""

import sys
import time
from typing import Callable

STEPS = 5_000_000
CALLS = 500_000


def sum_squares(steps: int) -> None:
    total = 0
    for step in range(steps):
        total += step * step % 7


def loop() -> None:
    """The first second is not timed. It has what is done once a run, such as copying names."""
    warm = time.monotonic() + 1
    while time.monotonic() < warm:
        sum_squares(STEPS // 100)
    start = time.process_time()
    sum_squares(STEPS)
    print("ns_per_step", (time.process_time() - start) * 1e9 / STEPS)


def gaps() -> None:
    clock = time.perf_counter_ns
    last = clock()
    begin, ran, stolen = last + 200_000_000, 0, 0
    end = begin + 1_000_000_000
    while last < end:
        now = clock()
        gap, last = now - last, now
        if now > begin and gap < 1_000_000:
            ran += gap
            stolen += gap if gap > 1000 else 0
    print("percent", 100 * stolen / ran)


def at_depth(work: Callable[[], None], depth: int) -> None:
    """Under that many different functions, since a recursion's frames cost less."""
    names = {"level_0": work}
    for level in range(1, depth + 1):
        exec(f"def level_{level}(): level_{level - 1}()", names)
    names[f"level_{depth}"]()


def calls() -> None:
    from mpi4py import MPI
    barrier, start = MPI.COMM_WORLD.Barrier, time.process_time()
    for _ in range(CALLS):
        barrier()
    print("ns_per_call", (time.process_time() - start) * 1e9 / CALLS)


if sys.argv[1] != "calls":
    at_depth(loop if sys.argv[1] == "loop" else gaps, int(sys.argv[2]))
else:
    calls()
