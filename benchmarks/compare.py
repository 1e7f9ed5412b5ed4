"""Set `mpiaio bench` beside mpi4py on MPICH and on Open MPI, and draw the curves.

    python benchmarks/compare.py

Run it where mpiaio and matplotlib are installed, on a quiet machine. The first run installs each
peer from PyPI into an environment of its own. The libraries take turns in each round, and each
figure is the median of the rounds.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

import libraries
from curves import Timings, draw

from mpiaio.bench import measurements
from mpiaio.cli.table import print_table

PICTURE = Path(__file__).parent.parent / "docs" / "performance.png"


def measure(options: argparse.Namespace) -> Timings:
    """Microseconds by library, benchmark and size. mpiaio comes first."""
    systems = libraries.find_all(options.peers)
    samples: dict[str, dict[tuple[str, int], list[float]]] = {}
    for number in range(1, options.rounds + 1):
        for system in systems:
            report = system.run(options.ranks, measurements.arguments_for(system.package, options))
            print(f"round {number} of {options.rounds}: {report['library']}", file=sys.stderr)
            points = samples.setdefault(report["library"], {})
            for result in report["results"]:
                point = result["benchmark"], result["bytes"]
                points.setdefault(point, []).append(result["microseconds"])
    return {
        library: {point: statistics.median(values) for point, values in points.items()}
        for library, points in samples.items()
    }


def print_ratios(timings: Timings) -> None:
    ours, *peers = timings.values()
    ratios = {point: ours[point] / min(peer[point] for peer in peers) for point in ours}
    print("Microseconds for a message or a call. RATIO is mpiaio's over the better peer's.\n")
    print_table(
        ("BENCHMARK", "SIZE", *timings, "RATIO"),
        (
            (
                name,
                measurements.size_label(nbytes),
                *(f"{times[name, nbytes]:.2f}" for times in timings.values()),
                f"{ratio:.2f}",
            )
            for (name, nbytes), ratio in ratios.items()
        ),
    )
    by_benchmark: dict[str, list[float]] = {}
    for (name, _), ratio in ratios.items():
        by_benchmark.setdefault(name, []).append(ratio)
    summaries = (min, statistics.geometric_mean, max)
    print()
    print_table(
        ("BENCHMARK", "BEST RATIO", "GEOMETRIC MEAN", "WORST RATIO"),
        ((name, *(f"{f(found):.2f}" for f in summaries)) for name, found in by_benchmark.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measurements.add_options(parser)
    libraries.add_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=PICTURE, help="the picture (default: %(default)s)"
    )
    options = parser.parse_args()
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    try:
        timings = measure(options)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
    print_ratios(timings)
    draw(timings, options.ranks).savefig(options.output, dpi=100)
    print(f"\n{options.output}")


if __name__ == "__main__":
    main()
