"""The table that `--profile` prints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

LISTED_RANKS = 16


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in cells
    ]


def _imbalance(seconds: Sequence[float]) -> str:
    """How far the largest lies above the mean."""
    total = sum(seconds)
    return f"{max(seconds) * len(seconds) / total - 1:.0%}" if total > 0 else "0%"


class Profile:
    """Sums for each call and rank."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = defaultdict(int)
        self._bytes: dict[str, int] = defaultdict(int)
        self._seconds: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self._ranks: dict[int, tuple[float, float]] = {}

    def add(
        self, rank: int, totals: Mapping[str, Sequence[float]], elapsed: float, inside: float
    ) -> None:
        """`totals` has each call's count, seconds and bytes since the last time."""
        self._ranks[rank] = elapsed, inside
        for name, (count, seconds, nbytes) in totals.items():
            self._counts[name] += int(count)
            self._bytes[name] += int(nbytes)
            self._seconds[name][rank] += seconds

    def report(self) -> str:
        if not self._ranks:
            return "no profile: no rank started MPI"
        whose = f"{len(self._ranks)} ranks" if len(self._ranks) > 1 else f"rank {min(self._ranks)}"
        lines = [f"profile of {whose}, with times in seconds", *self._calls(), "", *self._balance()]
        return "\n".join(lines)

    def _calls(self) -> list[str]:
        rows: list[Sequence[object]] = [
            ("call", "calls", "bytes", "time", "min/rank", "max/rank", "imbalance")
        ]
        for name in sorted(self._seconds, key=lambda name: -sum(self._seconds[name].values())):
            each = [self._seconds[name][rank] for rank in self._ranks]
            times = (f"{seconds:.4f}" for seconds in (sum(each), min(each), max(each)))
            rows.append((name, self._counts[name], self._bytes[name], *times, _imbalance(each)))
        return _table(rows)

    def _balance(self) -> list[str]:
        outside = {rank: max(total - inside, 0) for rank, (total, inside) in self._ranks.items()}
        by_work = sorted(outside, key=outside.__getitem__)
        extremes = {*by_work[: LISTED_RANKS // 2], *by_work[-LISTED_RANKS // 2 :]}
        rows: list[Sequence[object]] = [("rank", "elapsed", "in MPI", "outside MPI")]
        for rank in sorted(extremes):
            rows.append((rank, *(f"{s:.4f}" for s in (*self._ranks[rank], outside[rank]))))
        lines = _table(rows)
        if len(outside) > 1:
            excess = _imbalance(list(outside.values()))
            lines.append(
                f"imbalance: rank {by_work[-1]} spent {excess} more time outside MPI than the mean"
            )
        return lines
