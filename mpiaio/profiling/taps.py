"""Showing tools the point-to-point messages of the program's calls, as the engine gets them.

A wrapper sees arguments. A tap sees the parsed buffer and the operation, also for an object, a
persistent request or a matched probe. Taps must be added before the first communicator is made.
"""

from typing import Any

from mpiaio.comm.state import CommState
from mpiaio.constants import PROC_NULL
from mpiaio.datatypes.parsing import region_of
from mpiaio.datatypes.region import Block, Region
from mpiaio.engine.channel import STANDARD, SYNCHRONOUS, Channel
from mpiaio.engine.inbox import Message
from mpiaio.engine.operation import Operation


class Tap:
    """What a tool may override. Each is called in the thread that makes the MPI call."""

    synchronous = False  # whether it has every send wait for its receive

    def sent(
        self, channel: Channel, region: Region, dest: int, tag: int, send: Operation[Any]
    ) -> None:
        """A send has begun."""

    def receiving(self, region: Region) -> None:
        """A receive into a buffer is about to be posted. An exception prevents that."""

    def posted(self, channel: Channel, receive: Operation[Any]) -> None:
        """A receive has begun."""


_taps: list[Tap] = []


def add(tap: Tap) -> None:
    _taps.append(tap)
    CommState.channel_class = _TappedChannel


class _TappedChannel(Channel):
    def send(
        self, buf: object, dest: int, tag: int, mode: int = STANDARD, signature: int = 0
    ) -> Operation[None]:
        self.validate(dest, tag, False)
        if dest == PROC_NULL:
            return super().send(buf, dest, tag)
        region = region_of(buf, False)
        if any(tap.synchronous for tap in _taps):
            mode = SYNCHRONOUS
        send = super().send(region, dest, tag, mode, signature)
        for tap in _taps:
            tap.sent(self, region, int(dest), int(tag), send)
        return send

    def recv(self, buf: object, source: int, tag: int, signature: int = 0) -> Operation[None]:
        self.validate(source, tag, True)
        if source == PROC_NULL:
            return super().recv(buf, source, tag)
        region = region_of(buf, True)
        self._announce(region)
        return self._show(super().recv(region, source, tag, signature))

    def recv_payload(self, source: int, tag: int, signature: int = 0) -> Operation[Block]:
        receive = super().recv_payload(source, tag, signature)
        return receive if source == PROC_NULL else self._show(receive)

    def recv_matched(self, message: Message, region: Region | None) -> Operation[Any]:
        if region is not None:
            self._announce(region)
        return self._show(super().recv_matched(message, region))

    def _announce(self, region: Region) -> None:
        for tap in _taps:
            tap.receiving(region)

    def _show(self, receive: Operation[Any]) -> Operation[Any]:
        for tap in _taps:
            tap.posted(self, receive)
        return receive
