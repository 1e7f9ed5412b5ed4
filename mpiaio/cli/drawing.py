"""The picture that `mpiaio plot` makes."""

from collections import defaultdict

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from mpiaio.cli.traces import Trace, TraceMessage, TraceSpan
from mpiaiod.wire import Refusal

NAMED_CALLS = 7
MOST_LINES = 400  # more messages than this would hide the calls
MOST_LABELLED_RANKS = 8
MOST_LANES = 6  # into which a rank's bar is split, for threads and tasks that are in MPI at once
_COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2")
_OTHER, _OUTSIDE, _IN_FLIGHT = "#7f7f7f", "#ececec", "#9edae5"
_BYTES = EngFormatter(unit="B", places=0)


def lanes_of(calls: list[TraceSpan]) -> dict[TraceSpan, tuple[int, int]]:
    """For each call, its lane in its rank's bar, and how many lanes that bar has.

    Calls of different tracks that overlap get different lanes, as far as there are any. A call
    that lies within an await of its own track is drawn on top of that.
    """
    chosen: dict[TraceSpan, int] = {}
    latest: dict[int, list[TraceSpan]] = defaultdict(list)  # by rank: each lane's last to end
    for call in sorted(calls, key=lambda call: (call.start, -call.end)):
        lanes = latest[call.rank]
        own = (i for i, last in enumerate(lanes) if last.track == call.track)
        free = (i for i, last in enumerate(lanes) if last.end <= call.start)
        chosen[call] = lane = next(own, next(free, min(len(lanes), MOST_LANES - 1)))
        if lane == len(lanes):
            lanes.append(call)
        elif call.end > lanes[lane].end:
            lanes[lane] = call
    return {call: (lane, len(latest[call.rank])) for call, lane in chosen.items()}


def _bars(
    axes: Axes,
    spans: list[TraceSpan],
    top: float,
    bottom: float,
    color: str,
    lanes: dict[TraceSpan, tuple[int, int]] | None = None,
) -> None:
    """Draw spans as bars without an outline, so that many short calls do not look like one."""
    corners = []
    for span in spans:
        lane, count = lanes[span] if lanes else (0, 1)
        height = (bottom - top) / count
        upper = span.rank + top + lane * height
        lower = upper + height
        corners.append(
            [(span.start, upper), (span.end, upper), (span.end, lower), (span.start, lower)]
        )
    axes.add_collection(PolyCollection(corners, facecolors=color, linewidths=0, rasterized=True))


def _timeline(axes: Axes, trace: Trace, start: float, end: float) -> None:
    lanes = lanes_of(trace.calls)
    by_name: dict[str, list[TraceSpan]] = defaultdict(list)
    for call in trace.calls:
        by_name[call.name].append(call)
    names = sorted(by_name, key=lambda name: -sum(c.end - c.start for c in by_name[name]))
    _bars(axes, [TraceSpan(rank, "", start, end) for rank in trace.ranks], -0.35, 0.15, _OUTSIDE)
    legend: list[Patch | Line2D] = [Patch(color=_OUTSIDE, label="outside MPI")]
    for name, color in zip(names[:NAMED_CALLS], _COLORS, strict=False):
        _bars(axes, by_name[name], -0.35, 0.15, color, lanes)
        legend.append(Patch(color=color, label=name))
    if others := [call for name in names[NAMED_CALLS:] for call in by_name[name]]:
        _bars(axes, others, -0.35, 0.15, _OTHER, lanes)
        legend.append(Patch(color=_OTHER, label="other calls"))
    if trace.requests:
        _bars(axes, trace.requests, 0.19, 0.33, _IN_FLIGHT)
        legend.append(Patch(color=_IN_FLIGHT, label="request in flight"))
    if 0 < len(trace.messages) <= MOST_LINES:
        ends = [[(m.sent, m.sender - 0.1), (m.received, m.receiver - 0.1)] for m in trace.messages]
        axes.add_collection(LineCollection(ends, colors="black", linewidths=0.5, alpha=0.7))
        legend.append(Line2D([], [], color="black", linewidth=0.5, label="message"))
    axes.set(xlim=(start, end), ylim=(trace.ranks[-1] + 0.5, trace.ranks[0] - 0.5))
    axes.set(xlabel="seconds", ylabel="rank", title="Calls")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(
        handles=legend, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=6, frameon=False
    )


def _matrix(figure: Figure, axes: Axes, size: int, messages: list[TraceMessage]) -> None:
    volume = np.full((size, size), np.nan)
    for sender, receiver, _, _, nbytes in messages:
        volume[sender, receiver] = np.nan_to_num(volume[sender, receiver]) + nbytes
    largest = max(np.nan_to_num(volume).max(), 1)
    colors = colormaps["viridis_r"].with_extremes(bad="white")
    image = axes.imshow(volume, cmap=colors, vmin=0, vmax=largest)
    axes.set(xlabel="receiver", ylabel="sender", title="Point-to-point bytes")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if not messages:
        axes.text(0.5, 0.5, "no messages", ha="center", va="center", transform=axes.transAxes)
        return
    figure.colorbar(image, ax=axes, format=_BYTES, shrink=0.7)
    for sender, receiver in np.argwhere(volume >= 0) if size <= MOST_LABELLED_RANKS else ():
        value = volume[sender, receiver]
        color = "white" if value > largest / 2 else "black"
        axes.text(receiver, sender, _BYTES(value), ha="center", va="center", color=color, size=7)


def draw(trace: Trace, start: float | None, end: float | None) -> Figure:
    """The part of the trace between two times; by default, from its first call to its last."""
    if not trace.calls:
        raise Refusal("the trace has no calls")
    first, last = min(c.start for c in trace.calls), max(c.end for c in trace.calls)
    low, high = first if start is None else start, last if end is None else end
    if not (first <= high < np.inf and -np.inf < low <= last and low < high):
        raise Refusal(f"nothing to draw: the trace runs from {first:.6f} to {last:.6f} s")
    shown = Trace(
        trace.ranks,
        [span for span in trace.calls if span.end >= low and span.start <= high],
        [span for span in trace.requests if span.end >= low and span.start <= high],
        [message for message in trace.messages if low <= message.sent <= high],
    )
    figure = Figure(figsize=(13, min(4 + 0.12 * len(trace.ranks), 10)), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(5, 2))
    _timeline(left, shown, low, high)
    _matrix(figure, right, trace.ranks[-1] + 1, shown.messages)
    return figure
