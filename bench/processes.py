"""What a process pays for the preload at its start and its end."""

import statistics
from pathlib import Path

from measuring import OURS, PROGRAMS, Command, best, figures, mpirun, run, seconds

CHILDREN = 60
SUBPROCESS = f"""
import statistics, subprocess, timeit
times = timeit.repeat(lambda: subprocess.run("/bin/true"), number=1, repeat={CHILDREN})
print("us_per_child", statistics.median(times) * 1e6)"""


def shell_loop(shell: str) -> Command:
    script = f"""start=$(date +%s%N); for i in $(seq {CHILDREN}); do /bin/true; done
                 echo us_per_child $((($(date +%s%N) - start) / {1000 * CHILDREN}))"""
    return [shell, "-c", script]


def children() -> None:
    Path("empty.c").write_text("int main(void) { return 0; }")
    run("gcc", "-shared", "-fPIC", "empty.c", "-Dmain=nothing", "-o", "libempty.so")
    run("gcc", "empty.c", "-o", "large", "-Wl,--no-as-needed", "-l:liblammps.so.0")
    floor: Command = ["env", f"LD_PRELOAD={Path('libempty.so').resolve()}"]
    peer: Command = ["env", "LD_PRELOAD=libprofiler.so.0", "CPUPROFILE=gperftools"]
    program = PROGRAMS / "process_cost"
    jobs: dict[str, Command] = {
        "posix_spawn": [program, "spawn", CHILDREN, "/bin/true"],
        "fork": [program, "fork", CHILDREN],
        "fork and exec": [program, "fork_exec", CHILDREN, "/bin/true"],
        "dash": shell_loop("dash"),
        "bash": shell_loop("bash"),
        "subprocess.run": ["/usr/bin/python3", "-c", SUBPROCESS],
        "LAMMPS's libraries": [program, "spawn", 9, "./large"]}
    print("a child, in us       alone  the floor adds  gperftools adds  hpcprof adds  of the floor")
    for name, job in jobs.items():
        alone, *others = best(lambda tool: figures("us_per_child", run(*tool, *job))[0],
                              [], floor, peer, OURS)
        least, theirs, ours = (other - alone for other in others)
        multiple = f"{ours / least:.1f}" if least > alone / 50 else "in the noise"
        print(f"{name:18} {alone:7.0f} {least:15.0f} {theirs:16.0f} {ours:13.0f} {multiple:>13}",
              flush=True)


def processes() -> None:
    """The floor is an empty library in LD_PRELOAD, and the peer gperftools' CPU profiler."""
    children()
    job: Command = [PROGRAMS / "call_cost.openmpi", "poll", 1]
    pairs = [[seconds(*tool, *mpirun(1), *job) * 1000 for tool in ([], OURS)] for _ in range(21)]
    print(f"an MPI job that only starts and ends: {min(alone for alone, _ in pairs):.0f} ms alone, "
          f"and hpcprof adds {statistics.median(ours - alone for alone, ours in pairs):.1f} ms")
    job = [PROGRAMS / "process_scenarios", "fork_when_large"]
    alone, ours = best(lambda tool: figures("ms_per_fork", run(*tool, *job))[0], [],
                       [*OURS, "-F", 1000])
    print(f"fork and wait in a 2 GiB process: {alone:.1f} ms alone, {ours:.1f} ms at 1,000 Hz")
