"""Time a C program on mpiaio's libmpi beside the same program on MPICH.

    python benchmarks/compiled.py

The two take turns in each round. A ratio is mpiaio's time over MPICH's, taken round by round, and
then the median. A case's name ends with its bytes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import libraries

from mpiaio.bench import measurements
from mpiaio.cli.table import print_table

SOURCE = Path(__file__).with_suffix(".c")


def target_of(case: str) -> float | None:
    call, nbytes = case.split()
    if call not in ("latency", "allreduce"):
        return None
    return 1.0 if int(nbytes) >= 4096 else 1.25


def measure(options: argparse.Namespace, folder: Path) -> list[list[dict[str, float]]]:
    ours, mpich, _ = libraries.find_all(options.peers)
    systems = []
    for library, compiler in (ours, "mpiaio-cc"), (mpich, "mpicc"):
        program = folder / library.name
        command = [library.python.with_name(compiler), "-O2", SOURCE, "-o", program]
        subprocess.run(command, env=os.environ | {"MPICH_CC": "cc"}, check=True)
        systems.append(library._replace(python=program))
    return [
        [system.run(options.ranks, [str(options.seconds)]) for system in systems]
        for _ in range(options.rounds)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measurements.add_seconds_option(parser)
    libraries.add_options(parser)
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            rounds = measure(options, Path(folder))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compiled.py: {error}")

    def row(case: str) -> tuple[str, ...]:
        times = [statistics.median(each[side][case] for each in rounds) for side in (0, 1)]
        ratio = statistics.median(ours[case] / theirs[case] for ours, theirs in rounds)
        target = target_of(case)
        verdict = "" if target is None else f"{target:.2f}{' missed' * (ratio > target)}"
        return case, *(f"{time:.3f}" for time in times), f"{ratio:.2f}", verdict

    print_table(("MICROSECONDS", "mpiaio", "mpich", "RATIO", "TARGET"), map(row, rounds[0][0]))


if __name__ == "__main__":
    main()
