"""What -t osrt adds to a call of libc."""

from pathlib import Path

from measuring import ONE_CORE, OURS, PROGRAMS, Command, best, figures, run

NAMES = 20_000


def osrt() -> None:
    """The program and the tools' threads all share one core. Each open includes its close."""
    Path("files").mkdir()
    Path("linked").symlink_to("files")
    for number in range(NAMES):
        Path(f"files/{number}").touch()
    (pair,) = best(lambda _: figures("ns_per_pair", run(PROGRAMS / "clock_cost"))[0], [])
    print(f"the floor, two reads of the clock for each call: {pair:.0f} ns")
    jobs: dict[str, Command] = {
        "write": ["write", 200_000],
        "fwrite": ["fwrite", 200_000],
        "a free lock": ["lock", 1_000_000],
        "open, one path": ["open", NAMES, Path("files/0").resolve()],
        "open, by a link": ["open", NAMES, Path.cwd() / "linked/0"],
        "open, relative": ["open", NAMES, "files/0"],
        "open, new names": ["open", NAMES, "files/%ld"]}
    print("ns a call         alone  without osrt adds  with it adds  of the floor  EZTrace adds")
    for name, arguments in jobs.items():
        job = [PROGRAMS / "os_call_cost", *arguments]
        alone, off, on, peer = best(
            lambda tool: figures("ns_per_call", run(*ONE_CORE, *tool, *job))[0], [],
            [*OURS, "-F", 0], [*OURS, "-F", 0, "-t", "osrt"],
            ["eztrace", "-t", "pthread" if arguments[0] == "lock" else "posixio", "-o", "peer"])
        floor = pair * (2 if arguments[0] == "open" else 1)
        print(f"{name:15} {alone:7.1f} {off - alone:18.1f} {on - alone:13.1f} "
              f"{(on - alone) / floor:13.1f} {peer - alone:13.0f}", flush=True)
