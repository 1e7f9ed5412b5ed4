"""Time the calls of every part of the API beside mpi4py on MPICH and on Open MPI.

    python benchmarks/calls.py                  # every case of families/
    python benchmarks/calls.py files windows.lock   # those whose names start so

The libraries take turns in each round. A ratio is mpiaio's time over the better peer's, taken round
by round, and then the median.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
from pathlib import Path

import libraries

from mpiaio.bench import measurements
from mpiaio.cli.table import print_table

Round = dict[str, dict[str, float]]  # microseconds by library and case; mpiaio comes first


def measure(options: argparse.Namespace) -> list[Round]:
    systems = libraries.find_all(options.peers)
    # A peer's environment has no mpiaio, so the ranks import `measurements` from its folder.
    folders = Path(__file__).parent.absolute(), Path(measurements.__file__).parent
    settings = {"PYTHONPATH": ":".join(map(str, folders))}
    settings |= libraries.TCP_ONLY if options.tcp else {}
    return [
        {
            system.name: system.run(
                options.ranks,
                ["-m", "families", system.package, str(options.seconds), *options.prefixes],
                settings,
            )
            for system in systems
        }
        for _ in range(options.rounds)
    ]


def ratio(case: str, timings: Round) -> float:
    ours, *peers = (times[case] for times in timings.values())
    return ours / min(peers)


def print_ratios(rounds: list[Round]) -> None:
    names = list(rounds[0])
    ratios = {c: statistics.median(ratio(c, each) for each in rounds) for c in rounds[0]["mpiaio"]}

    def row(case: str) -> tuple[str, ...]:
        times = (statistics.median(each[name][case] for each in rounds) for name in names)
        return case, *(f"{figure:.2f}" for figure in (*times, ratios[case]))

    def summary(family: str, cases: list[str]) -> tuple[str, ...]:
        worst = max(cases, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios[case] for case in cases)
        return family, str(len(cases)), f"{mean:.2f}", f"{ratios[worst]:.2f}", worst

    print_table(("MICROSECONDS", *names, "RATIO"), map(row, ratios))
    print()
    families = itertools.groupby(ratios, lambda case: case.partition(".")[0])
    print_table(
        ("FAMILY", "CASES", "GEOMETRIC MEAN", "WORST", "WORST CASE"),
        [*(summary(name, list(cases)) for name, cases in families), summary("all", list(ratios))],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", metavar="PREFIX", nargs="*", help="the cases to run")
    parser.add_argument("--tcp", action="store_true", help="use no shared memory")
    measurements.add_seconds_option(parser)
    libraries.add_options(parser)
    options = parser.parse_args()
    try:
        rounds = measure(options)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"calls.py: {error}")
    if not rounds[0]["mpiaio"]:
        parser.error(f"no case's name starts with {' or '.join(options.prefixes)}")
    print_ratios(rounds)


if __name__ == "__main__":
    main()
