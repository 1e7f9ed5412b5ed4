"""Measure latency, bandwidth and collectives over message sizes."""

import argparse
import itertools
import json
import sys
from typing import Any

from mpiaio.bench import measurements
from mpiaio.cli.table import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Under a launcher, it measures that job: mpiaio-launch --hosts a,b mpiaio bench"
    parser.add_argument(
        "-n",
        dest="ranks",
        type=measurements.number_from(2, 65536),
        default=2,
        help="the ranks to start (default: 2)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    measurements.add_options(parser)


def run(options: argparse.Namespace) -> int:
    import subprocess

    from mpiaio import MPI

    if MPI.COMM_WORLD.size > 1:
        names = list(dict.fromkeys(options.benchmarks))
        report = measurements.measure(MPI, names, options.max_size, options.seconds)
        if MPI.COMM_WORLD.rank != 0:
            return 0
    else:
        launcher = [sys.executable, "-P", "-m", "mpiaiod.launch", "-n", str(options.ranks)]
        command = [*launcher, sys.executable, *measurements.arguments_for("mpiaio", options)]
        job = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        if job.returncode:
            return job.returncode
        report = json.loads(job.stdout)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _print_tables(report)
    return 0


def _print_tables(report: dict[str, Any]) -> None:
    print(f"{report['library']}, {report['ranks']} ranks")
    for name, results in itertools.groupby(report["results"], lambda result: result["benchmark"]):
        print(f"\n{name}: {measurements.BENCHMARKS[name].title}")
        print_table(
            (f"{'SIZE':>8}", f"{'MICROSECONDS':>12}", f"{'MB/S':>9}"),
            (
                (
                    f"{measurements.size_label(result['bytes']):>8}",
                    f"{result['microseconds']:12.2f}",
                    f"{result['megabytes_per_second']:9.1f}" if result["bytes"] else f"{'-':>9}",
                )
                for result in results
            ),
        )
