"""What recording costs a program."""

import shutil
import subprocess
from pathlib import Path

from measuring import OURS, PROGRAMS, REPORT, Command, figures, mpirun, run, total, write_melt

CALLS = 3_000_000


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
