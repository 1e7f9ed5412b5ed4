"""Set mpiaio's latency and bandwidth over libfabric beside MPICH's, on the same provider.

    python benchmarks/fabric.py

Run it on a quiet machine. Both use the copy of libfabric that comes with MPICH's wheel, and neither
uses shared memory. The two take turns, and each figure is the median of the rounds.
"""

import argparse
import statistics
import sys

import libraries

from mpiaio.bench import measurements
from mpiaio.cli.table import print_table

# It reports the libfabric that is loaded, and how many bytes a message of 1 MiB put on loopback:
# shared memory would put none there.
CHECK = """
import importlib, json, sys
MPI = importlib.import_module(sys.argv[1] + ".MPI")
world = MPI.COMM_WORLD

def bytes_on_loopback():
    [line] = [line for line in open("/proc/net/dev") if line.split()[0] == "lo:"]
    return int(line.split()[1])

before = bytes_on_loopback()
world.Barrier()
world.Bcast(bytearray(1 << 20))
world.Barrier()
report = {"bytes": bytes_on_loopback() - before}
mapped = {line.split()[-1] for line in open("/proc/self/maps")}
[report["library"]] = [path for path in mapped if "libfabric.so" in path]
if sys.argv[1] == "mpiaio":
    from mpiaio.runtime import process
    assert type(process.world_peers()[1 - world.rank].links[0]).__name__ == "FabricLink"
    report["provider"] = process.connections()._fabric.provider
if world.rank == 0:
    print(json.dumps(report))
"""


def agree_on_settings(ours: libraries.Library, mpich: libraries.Library) -> dict[str, str]:
    """Those under which both go through one libfabric's tcp provider. Exits if they do not."""
    settings = libraries.TCP_ONLY | {"MPIAIO_TRANSPORT": "ofi"}
    summary = mpich.output(2, ["-c", CHECK, "mpi4py"], settings | {"MPIR_CVAR_DEBUG_SUMMARY": "1"})
    chosen = {line.split()[2] for line in summary.splitlines() if "libfabric provider:" in line}
    theirs = mpich.run(2, ["-c", CHECK, "mpi4py"], settings)
    settings["MPIAIO_LIBFABRIC"] = theirs["library"]
    own = ours.run(2, ["-c", CHECK, "mpiaio"], settings)
    if {own["provider"]} != chosen or own["library"] != theirs["library"]:
        sys.exit(f"the two differ: mpiaio has {own}, and MPICH {theirs} with {chosen}")
    if min(own["bytes"], theirs["bytes"]) < 1 << 20:
        sys.exit(f"a message bypassed TCP: mpiaio has {own}, and MPICH {theirs}")
    print(f"Both use the {own['provider']} provider of {own['library']}.")
    return settings


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measurements.add_options(parser)
    libraries.add_options(parser)
    parser.set_defaults(benchmarks=["latency", "bandwidth"], rounds=5)
    options = parser.parse_args()
    systems = libraries.find_all(options.peers, ["mpich"])
    settings = agree_on_settings(*systems)
    samples: dict[tuple[str, int], dict[str, list[float]]] = {}
    for _ in range(options.rounds):
        for system in systems:
            arguments = measurements.arguments_for(system.package, options)
            for result in system.run(options.ranks, arguments, settings)["results"]:
                point = samples.setdefault((result["benchmark"], result["bytes"]), {})
                point.setdefault(system.name, []).append(result["microseconds"])

    rows, ratios = [], {name: [] for name in options.benchmarks}
    for (name, nbytes), point in samples.items():
        own, theirs = map(statistics.median, point.values())
        ratios[name].append(own / theirs)
        figures = (f"{figure:.2f}" for figure in (own, theirs, own / theirs))
        rows.append((name, measurements.size_label(nbytes), *figures))
    print("Microseconds for a message. RATIO is mpiaio's over MPICH's.\n")
    print_table(("BENCHMARK", "SIZE", "mpiaio", "MPICH", "RATIO"), rows)
    summaries = (min, statistics.geometric_mean, max)
    print()
    print_table(
        ("BENCHMARK", "BEST RATIO", "GEOMETRIC MEAN", "WORST RATIO"),
        ((name, *(f"{f(found):.2f}" for f in summaries)) for name, found in ratios.items()),
    )


if __name__ == "__main__":
    main()
