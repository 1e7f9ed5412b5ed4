"""A rank's events in Chrome's trace format, without the pid, which the file's writer adds."""

import itertools
import json
import zlib
from array import array
from collections import deque

from mpiaio._binding import Peer

_COUNTERS = 1 << 14


class MessageNumbers:
    """Gives a message the same id at both ends: the nth send with a tag meets the nth receive.

    To bound the memory, tags share a fixed number of counters. If messages whose tags share one
    are received in another order than they were sent, their ids differ at the two ends. The trace
    then lacks their arrows, but it shows no wrong one.
    """

    def __init__(self) -> None:
        self._counts: dict[tuple[str, int, bool], array[int]] = {}

    def next_id(
        self, context_id: int, sender: Peer, receiver: Peer, tag: int, sending: bool
    ) -> int:
        peer = receiver if sending else sender
        key = peer.job, peer.rank, sending
        if key not in self._counts:
            self._counts[key] = array("I", bytes(4 * _COUNTERS))
        counts, index = self._counts[key], (context_id + tag) % _COUNTERS
        counts[index] = count = (counts[index] + 1) & 0xFFFFFFFF
        jobs = zlib.crc32(f"{sender.job} {receiver.job}".encode())
        return hash((context_id, jobs, sender.rank, receiver.rank, tag, count)) % (1 << 53)


class Events:
    """The events that have not been written yet. Times are on the monotonic clock."""

    def __init__(self, origin: float) -> None:
        self.lines: deque[str] = deque()
        self._origin = origin
        self._request_ids = itertools.count(1)

    def microseconds(self, moment: float) -> float:
        return round((moment - self._origin) * 1e6, 3)

    def slice(
        self, name: str, category: str, track: int, start: float, end: float, details: str
    ) -> None:
        begun = self.microseconds(start)
        self.lines.append(
            f'"ph":"X","name":"{name}","cat":"{category}","tid":{track},"ts":{begun},'
            f'"dur":{self.microseconds(end) - begun:.3f},"args":{{{details}}}'
        )

    def request(self, name: str, track: int, start: float, end: float) -> None:
        """The time for which a nonblocking call's operation was in flight."""
        common = f'"name":"{name}","cat":"request","tid":{track}'
        common += f',"id2":{{"local":"{next(self._request_ids):#x}"}}'
        for phase, moment in (("b", start), ("e", end)):
            self.lines.append(f'"ph":"{phase}",{common},"ts":{self.microseconds(moment)}')

    def arrow(self, sending: bool, id: int, track: int, moment: float, nbytes: int) -> None:
        """One end of an arrow, which attaches to the slice that is open then on that track."""
        end = '"ph":"s"' if sending else '"ph":"f","bp":"e"'
        self.lines.append(
            f'{end},"name":"message","cat":"message","id":{id},"tid":{track},'
            f'"ts":{self.microseconds(moment)},"args":{{"bytes":{nbytes}}}'
        )

    def name_track(self, track: int, name: str) -> None:
        self.lines.append(
            f'"ph":"M","name":"thread_name","tid":{track},"ts":0,'
            f'"args":{{"name":{json.dumps(name)}}}'
        )
