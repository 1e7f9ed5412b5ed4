"""The picture of a comparison: a panel for each benchmark, and a line for each library."""

import math
import os
import platform
import re
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from mpiaio.bench.measurements import BENCHMARKS, size_label

Timings = dict[str, dict[tuple[str, int], float]]  # microseconds by library, benchmark and size

COLUMNS = 4
COLORS = ("#0072b2", "#e69f00", "#009e73")  # told apart with any colour vision
MARKERS = "os^"


def _hardware() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def _draw_curves(axes: Axes, name: str, timings: Timings) -> None:
    is_rate = name == "bandwidth"
    for times, color, marker in zip(timings.values(), COLORS, MARKERS, strict=True):
        sizes = [nbytes for benchmark, nbytes in times if benchmark == name]
        values = [n / times[name, n] if is_rate else times[name, n] for n in sizes]
        axes.loglog(sizes, values, color=color, marker=marker, markersize=4)
    axes.set_xticks(sizes[::2], map(size_label, sizes[::2]), fontsize=8)
    axes.set_xticks([], minor=True)
    axes.set_xlabel("Message size")
    axes.set_ylabel("MB/s (higher is better)" if is_rate else "µs (lower is better)")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    if axes.get_ylim()[1] > 10 * axes.get_ylim()[0]:
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)


def _draw_bars(axes: Axes, name: str, timings: Timings) -> None:
    values = [times[name, 0] for times in timings.values()]
    libraries = ["\n".join(library.rsplit(" ", 1)) for library in timings]
    axes.bar_label(axes.bar(libraries, values, color=COLORS), fmt="%.2f")
    axes.set_ylabel("µs (lower is better)")
    axes.margins(y=0.1)


def draw(timings: Timings, ranks: int) -> Figure:
    names = list(dict.fromkeys(name for times in timings.values() for name, _ in times))
    columns = min(COLUMNS, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(8, 3.8 * columns), 3.3 * rows + 0.9), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(BENCHMARKS[name].title, fontsize=10)
        (_draw_curves if BENCHMARKS[name].is_sized else _draw_bars)(axes, name, timings)
    ours, *peers = timings
    figure.legend(
        [Line2D([], [], color=c, marker=m) for c, m in zip(COLORS, MARKERS, strict=True)],
        [ours, *(f"mpi4py on {peer}" for peer in peers)],
        loc="outside lower center",
        ncols=len(timings),
        frameon=False,
    )
    figure.suptitle(f"{ranks} ranks on one node, with {_hardware()}")
    return figure
