"""Reading trace files back. Times are in seconds from the earliest file's origin."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpiaiod.recording import TRACE_FORMAT
from mpiaiod.wire import Refusal


class TraceSpan(NamedTuple):
    rank: int
    name: str
    start: float
    end: float
    track: int = 0  # of a call: its thread's or task's


class TraceMessage(NamedTuple):
    sender: int
    receiver: int
    sent: float
    received: float
    nbytes: int


class Trace(NamedTuple):
    ranks: list[int]
    calls: list[TraceSpan]
    requests: list[TraceSpan]  # in flight
    messages: list[TraceMessage]


def _load(path: str) -> tuple[float, list[dict[str, Any]]]:
    try:
        with open(path, "rb") as file:
            content = json.load(file)
        about = content["otherData"]
        if about["format"] > TRACE_FORMAT:
            raise Refusal(f"{path} has format {about['format']}, which needs a later mpiaio")
        return float(about["origin"]), list(content["traceEvents"])
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise Refusal(f"{path} is not a trace: it is not JSON ({error})") from None
    except (KeyError, TypeError):
        raise Refusal(f"{path} is not a trace that mpiaio wrote") from None


def read_traces(paths: Sequence[str]) -> Trace:
    files = [_load(path) for path in paths]
    earliest = min(origin for origin, _ in files)
    ranks: set[int] = set()
    calls, requests = [], []
    begun: dict[tuple[int, str], float] = {}
    arrows: dict[str, dict[int, tuple[int, float, int]]] = {"s": {}, "f": {}}
    for path, (origin, events) in zip(paths, files, strict=True):
        try:
            for event in events:
                rank, phase = int(event["pid"]), event["ph"]
                time = origin - earliest + event.get("ts", 0) / 1e6
                ranks.add(rank)
                if phase == "X" and event["cat"] != "message":
                    end = time + event["dur"] / 1e6
                    calls.append(TraceSpan(rank, event["name"], time, end, int(event["tid"])))
                elif phase == "b":
                    begun[rank, event["id2"]["local"]] = time
                elif phase == "e":
                    start = begun.pop((rank, event["id2"]["local"]))
                    requests.append(TraceSpan(rank, event["name"], start, time))
                elif phase in arrows:
                    arrows[phase][event["id"]] = rank, time, event["args"]["bytes"]
        except (KeyError, TypeError, ValueError) as error:
            raise Refusal(f"{path} has a damaged event: {error!r}") from None
    messages = [
        TraceMessage(sender, arrows["f"][id][0], sent, arrows["f"][id][1], nbytes)
        for id, (sender, sent, nbytes) in arrows["s"].items()
        if id in arrows["f"]
    ]
    return Trace(sorted(ranks), calls, requests, messages)
