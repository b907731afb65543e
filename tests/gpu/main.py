"""Checks CUDA tracing on a real GPU, and saves the recordings.

The exit status is 0 if every check passes, 1 if one fails, and 77 if there is no GPU.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import carry
from bench import Bench, Failure, Skipped
from checks import CHECKS

SOURCE = Path(__file__).resolve().parents[2]
CARRIED = SOURCE / "build-packed"
NO_GPU = 77


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description=__doc__)
    parser.add_argument("--build", type=Path, metavar="DIR",
                        help="a build tree or a packed one; by default build, or build-packed "
                             "where only that exists")
    parser.add_argument("--no-build", action="store_true", help="use the build tree as it is")
    parser.add_argument("--pack", type=Path, nargs="?", const=CARRIED, metavar="DIR",
                        help="check nothing, and copy all that another machine needs to DIR "
                             "(build-packed)")
    parser.add_argument("--out", type=Path, metavar="DIR",
                        default=Path(os.environ.get("OUT") or SOURCE / "build-gpu-results"),
                        help="for results.txt and recordings.tar.gz; by default $OUT, or "
                             "build-gpu-results")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS, metavar="CHECK",
                        help="of " + ", ".join(CHECKS))
    parser.add_argument("--skip", nargs="+", choices=CHECKS, default=[], metavar="CHECK")
    return parser.parse_args()


def build(tree: Path) -> None:
    if shutil.which("cmake") is None:
        sys.exit(f"{tree} is not a packed build, and there is no cmake; make one elsewhere with "
                 "tests/gpu/run --pack")
    steps = [["--build", str(tree), "--target", "gpu_tests", "-j", str(os.cpu_count() or 1)]]
    if not (tree / "CMakeCache.txt").exists():
        steps.insert(0, ["-S", str(SOURCE), "-B", str(tree)])
    for step in steps:
        if subprocess.run(["cmake", *step]).returncode != 0:
            sys.exit("the build failed; besides what ./dev deps installs, it needs nvcc and CUPTI")


def run_checks(bench: Bench, names: list[str]) -> list[str]:
    lines = []
    for name in names:
        bench.begin(name)
        try:
            verdict, detail = "pass", CHECKS[name](bench)
        except Skipped as reason:
            verdict, detail = "skip", str(reason)
        except (Failure, LookupError, ValueError, subprocess.TimeoutExpired) as error:
            verdict, detail = "FAIL", f"{type(error).__name__}: {error}"
        lines.append(f"{verdict}  {name:16} {detail}")
        print(lines[-1], flush=True)
    return lines


def main() -> int:
    options = parse_arguments()
    use_carried = carry.is_packed(CARRIED) and not (SOURCE / "build").exists() and not options.pack
    tree = (options.build or (CARRIED if use_carried else SOURCE / "build")).resolve()
    if not options.no_build and not carry.is_packed(tree):
        build(tree)
    if options.pack:
        print(carry.pack(tree, options.pack))
        return 0

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(tree, Path(scratch), carry.environment(tree, Path(scratch) / "libraries"))
        found = bench.unprofiled("probe")
        if found["devices"] == "0":
            print(f"There is no GPU here (CUDA says {found['status']}), so nothing was checked.")
            return NO_GPU
        lines = run_checks(bench, [name for name in options.only if name not in options.skip])
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "results.txt").write_text("\n".join(lines) + "\n")
        with tarfile.open(options.out / "recordings.tar.gz", "w:gz") as archive:
            archive.add(bench.recordings, "recordings")
    failures = sum(line.startswith("FAIL") for line in lines)
    print(f"{failures} of {len(lines)} checks failed. The recordings are in {options.out}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
