"""Latency, bandwidth and collectives over message sizes, on any library with mpi4py's API.

Each rank runs this file as a script, and rank 0 prints JSON. It imports nothing of mpiaio by
itself, since the environment of another MPI has only mpi4py and NumPy.
"""

import argparse
import importlib
import itertools
import json
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

SMALLEST = 8  # bytes: one float64
LARGEST = 1 << 30
_BATCHES = 5
_WINDOW = 16  # messages in flight while bandwidth is measured...
_WINDOW_BYTES = 32 << 20  # ...or as many as this holds

Step = Callable[[], object]


def _array(nbytes: int) -> Any:
    import numpy

    return numpy.ones(nbytes // SMALLEST)


def _window(nbytes: int) -> int:
    return max(1, min(_WINDOW, _WINDOW_BYTES // nbytes))


def _between_two(comm: Any, first: Step, second: Step) -> Step:
    """The first and the last rank take part, since those are on two nodes if any are."""
    return {0: first, comm.size - 1: second}.get(comm.rank, lambda: None)


def _latency(MPI: Any, comm: Any, nbytes: int) -> Step:
    data, last = _array(nbytes), comm.size - 1

    def ping() -> None:
        comm.Send(data, last)
        comm.Recv(data, last)

    def pong() -> None:
        comm.Recv(data, 0)
        comm.Send(data, 0)

    return _between_two(comm, ping, pong)


def _objects(MPI: Any, comm: Any, nbytes: int) -> Step:
    data, last = _array(nbytes), comm.size - 1

    def ping() -> None:
        comm.send(data, last)
        comm.recv(source=last)

    return _between_two(comm, ping, lambda: comm.send(comm.recv(source=0), 0))


def _bandwidth(MPI: Any, comm: Any, nbytes: int) -> Step:
    arrays, last = [_array(nbytes) for _ in range(_window(nbytes))], comm.size - 1
    receipt = _array(SMALLEST)

    def send() -> None:
        MPI.Request.Waitall([comm.Isend(data, last) for data in arrays])
        comm.Recv(receipt, last)

    def receive() -> None:
        MPI.Request.Waitall([comm.Irecv(data, 0) for data in arrays])
        comm.Send(receipt, 0)

    return _between_two(comm, send, receive)


def _barrier(MPI: Any, comm: Any, nbytes: int) -> Step:
    return lambda: comm.Barrier()


def _bcast(MPI: Any, comm: Any, nbytes: int) -> Step:
    # With one root, that rank would run ahead, and successive calls would overlap.
    data, roots = _array(nbytes), itertools.cycle(range(comm.size))
    return lambda: comm.Bcast(data, next(roots))


def _allreduce(MPI: Any, comm: Any, nbytes: int) -> Step:
    data, total = _array(nbytes), _array(nbytes)
    return lambda: comm.Allreduce(data, total)


def _allgather(MPI: Any, comm: Any, nbytes: int) -> Step:
    data, blocks = _array(nbytes), _array(nbytes * comm.size)
    return lambda: comm.Allgather(data, blocks)


def _alltoall(MPI: Any, comm: Any, nbytes: int) -> Step:
    data, blocks = _array(nbytes * comm.size), _array(nbytes * comm.size)
    return lambda: comm.Alltoall(data, blocks)


class Benchmark(NamedTuple):
    title: str
    prepare: Callable[[Any, Any, int], Step]
    operations: Callable[[int], int] = lambda nbytes: 1  # in one step, for a size
    is_sized: bool = True


BENCHMARKS = {
    "latency": Benchmark("Send and Recv, one way", _latency, lambda nbytes: 2),
    "bandwidth": Benchmark("A stream of Isend and Irecv", _bandwidth, _window),
    "objects": Benchmark("send and recv of a pickled array, one way", _objects, lambda nbytes: 2),
    "barrier": Benchmark("Barrier", _barrier, is_sized=False),
    "bcast": Benchmark("Bcast, from each rank in turn", _bcast),
    "allreduce": Benchmark("Allreduce, a sum of float64", _allreduce),
    "allgather": Benchmark("Allgather, by the size of a block", _allgather),
    "alltoall": Benchmark("Alltoall, by the size of a block", _alltoall),
}


def _sizes(largest: int) -> Iterator[int]:
    return itertools.takewhile(lambda n: n <= largest, (SMALLEST * 4**i for i in itertools.count()))


def _time_batch(MPI: Any, comm: Any, step: Step, count: int) -> float:
    """The seconds that the slowest rank took, so that all ranks decide alike."""
    comm.Barrier()
    began = time.perf_counter()
    for _ in range(count):
        step()
    return float(comm.allreduce(time.perf_counter() - began, MPI.MAX))


def time_step(MPI: Any, comm: Any, step: Step, seconds: float) -> float:
    """The median of several batches. Finding their length also warms up."""
    goal, count = seconds / _BATCHES, 2
    _time_batch(MPI, comm, step, count)  # opens connections and touches pages
    while (elapsed := _time_batch(MPI, comm, step, count)) < goal / 4:
        count *= 4
    count = max(2, round(count * goal / elapsed))
    batches = sorted(_time_batch(MPI, comm, step, count) for _ in range(_BATCHES))
    return batches[_BATCHES // 2] / count


def measure(MPI: Any, names: list[str], largest: int, seconds: float) -> dict[str, Any]:
    """Run benchmarks on `COMM_WORLD`. Each result has the time of one message or one call."""
    comm, results = MPI.COMM_WORLD, []
    for name in names:
        benchmark = BENCHMARKS[name]
        for nbytes in _sizes(largest) if benchmark.is_sized else [0]:
            step = benchmark.prepare(MPI, comm, nbytes)
            time_of_one = time_step(MPI, comm, step, seconds) / benchmark.operations(nbytes)
            results.append(
                {
                    "benchmark": name,
                    "bytes": nbytes,
                    "microseconds": time_of_one * 1e6,
                    "megabytes_per_second": nbytes / time_of_one / 1e6,
                }
            )
    vendor, version = MPI.get_vendor()
    library = f"{vendor} {'.'.join(map(str, version))}"
    return {"library": library, "ranks": comm.size, "results": results}


def _benchmark_name(text: str) -> str:
    if text not in BENCHMARKS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(BENCHMARKS)}")
    return text


def number_from(lowest: float, highest: float, kind: type = int) -> Callable[[str], Any]:
    """An argument type for a number within bounds."""

    def number(text: str) -> Any:
        if not lowest <= kind(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not from {lowest} to {highest}")
        return kind(text)

    return number


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "benchmarks",
        metavar="NAME",
        nargs="*",
        type=_benchmark_name,
        default=list(BENCHMARKS),
        help=f"any of {', '.join(BENCHMARKS)} (default: all)",
    )
    parser.add_argument(
        "--max-size",
        metavar="BYTES",
        type=number_from(SMALLEST, LARGEST),
        default=8 << 20,
        help="sizes go from 8 bytes to this, in steps of 4 times (default: 8 MiB)",
    )
    add_seconds_option(parser)


def add_seconds_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=number_from(0.001, 3600, float),
        default=0.04,
        help="roughly how long to measure each figure (default: 0.04)",
    )


def arguments_for(library: str, options: argparse.Namespace) -> list[str]:
    """What to give a rank's Python, so that it measures what `add_options` parsed."""
    limits = [f"--max-size={options.max_size}", f"--seconds={options.seconds}"]
    return [__file__, f"--library={library}", *limits, *dict.fromkeys(options.benchmarks)]


def size_label(nbytes: int) -> str:
    for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= size:
            return f"{nbytes // size} {unit}"
    return f"{nbytes} B"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=("mpiaio", "mpi4py"), default="mpiaio")
    add_options(parser)
    options = parser.parse_args()
    MPI = importlib.import_module(f"{options.library}.MPI")
    if MPI.COMM_WORLD.size < 2:
        parser.error("the benchmarks need at least 2 ranks")
    report = measure(MPI, options.benchmarks, options.max_size, options.seconds)
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(report))


if __name__ == "__main__":
    main()
