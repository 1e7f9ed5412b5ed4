"""The target's side of the accesses that come through the engine.

Only the service's handler, which takes one message at a time, touches the queues. What happens in
other threads reaches it as a message from this rank to itself.
"""

from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Final

from mpiaio import errors
from mpiaio.datatypes import op
from mpiaio.datatypes.reduction import check_operand, reduction_for
from mpiaio.datatypes.region import Block, Region, bytes_region
from mpiaio.engine import failures
from mpiaio.engine.channel import Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation, start
from mpiaio.engine.services import Service
from mpiaio.rma import faults, protocol
from mpiaio.rma.attachments import Attachments
from mpiaio.rma.desk import LockDesk
from mpiaio.rma.protocol import Place
from mpiaio.rma.target import Target

_OPS: Final = {value._state.code: value for value in vars(op).values() if isinstance(value, op.Op)}

Steps = Coroutine[Any, Any, None]


class Server:
    def __init__(
        self, channel: Channel, own: Target, attachments: Attachments, desk: LockDesk
    ) -> None:
        self._channel, self._own, self._attachments, self._desk = channel, own, attachments, desk
        self._backlogs: dict[int, deque[list[Any]]] = {}  # of origins with a transfer under way
        self._refusals: dict[int, list[object]] = {}  # each origin's first write that failed
        self._actions: dict[int, Callable[..., Steps]] = {
            protocol.PUT: self._put,
            protocol.GET: self._get,
            protocol.UPDATE: self._update,
            protocol.SWAP: self._swap,
            protocol.FLUSH: self._flush,
            protocol.LOCK: self._lock,
            protocol.UNLOCK: self._unlock,
            protocol.WAKE: self._wake,
            protocol.GONE: self._gone,
        }
        self._unsubscribe = failures.on_gone(self._notice_end)
        self._service = Service(channel, protocol.REQUESTS, self._handle)
        for peer in channel.peers:
            if peer.gone:
                self._notice_end(peer)

    def stop(self) -> None:
        self._unsubscribe()
        self._service.stop()
        # These refer back to this, which would keep the memory until the collector runs.
        del self._service, self._unsubscribe
        self._actions.clear()

    def _tell_self(self, kind: int, origin: int) -> None:
        protocol.tell(self._channel, self._channel.rank, kind, origin, 0)

    def _notice_end(self, peer: Endpoint) -> None:
        if peer in self._channel.peers:
            self._tell_self(protocol.GONE, self._channel.peers.index(peer))

    def _handle(self, _: object, payload: Block) -> None:
        request = protocol.decode(payload)
        kind, origin = request[:2]
        if kind == protocol.RESUME:
            backlog = self._backlogs.pop(origin)
            while backlog:
                if not self._serve(backlog.popleft(), backlog):
                    break
        elif origin in self._backlogs:
            self._backlogs[origin].append(request)
        else:
            self._serve(request, None)

    def _serve(self, request: list[Any], backlog: deque[list[Any]] | None) -> bool:
        """False if it is not finished, so that the origin's later requests must wait."""
        kind, origin, *arguments = request
        action = self._actions.get(kind)
        if action is None:  # the window has just been freed
            return True
        serving = start(action(origin, *arguments))
        if serving.done:
            return True
        self._backlogs[origin] = deque() if backlog is None else backlog
        serving.then(lambda _: self._tell_self(protocol.RESUME, origin))
        return False

    def _locate(self, origin: int, place: Place, operation: op.Op = op.REPLACE) -> Region:
        """In a dynamic window, the origin could not check the range or the elements itself."""
        offset, count, datatype, contents = place
        item = protocol.item_from(datatype)
        found = self._attachments.region(self._own.base + offset, count, item)
        if found is None:
            low, high = item.layout.span(count)
            detail = (
                f"rank {self._own.rank} has not attached {offset + low:#x} to {offset + high:#x}"
            )
            raise errors.MPIError(errors.ERR_RMA_RANGE, detail)
        region, arrays = found
        views = []
        for elements in arrays:
            elements.mark(region)
            faults.check_contents(origin, contents, self._own.rank, region.contents)
            check_operand(operation, region)
            views.append(elements.in_native_order(region))
        if len({type(view) for view in views}) > 1:
            detail = f"one access reaches arrays of both byte orders on rank {self._own.rank}"
            raise errors.MPIError(errors.ERR_TYPE, detail)
        return views[0]

    async def _locate_for(
        self, origin: int, tag: int, place: Place, data: bytes | int, operation: op.Op = op.REPLACE
    ) -> Region:
        try:
            return self._locate(origin, place, operation)
        except errors.MPIError:
            await self._receive(origin, tag, data)  # the origin's send must complete all the same
            raise

    async def _receive(self, origin: int, tag: int, data: bytes | int) -> Region:
        if isinstance(data, bytes):
            return bytes_region(data)
        return await self._channel.recv_payload(origin, tag)

    def _refuse(self, origin: int, tag: int, error: Exception, fetching: bool) -> None:
        if fetching:
            self._channel.send(b"", origin, tag + 1)
            protocol.answer(self._channel, origin, tag, _plain(error))
        else:
            self._refusals.setdefault(origin, _plain(error))

    async def _put(self, origin: int, tag: int, where: Place, data: bytes | int) -> None:
        try:
            place = await self._locate_for(origin, tag, where, data)
            if isinstance(data, bytes):
                self._own.put(bytes_region(data), place)
            else:
                await self._channel.recv(place.part(0, data), origin, tag)
        except Exception as error:
            self._refuse(origin, tag, error, fetching=False)

    async def _get(self, origin: int, tag: int, where: Place) -> None:
        try:
            place = self._locate(origin, where)
            if origin == self._own.rank:  # the origin's buffer may overlap it
                place = place.snapshot()
            await self._channel.send(place, origin, tag + 1)
        except Exception as error:
            self._refuse(origin, tag, error, fetching=True)

    async def _update(
        self, origin: int, tag: int, where: Place, data: bytes | int, code: int, fetching: bool
    ) -> None:
        try:
            place = await self._locate_for(origin, tag, where, data, _OPS[code])
            reduction = reduction_for(_OPS[code], place.datatype, one_sided=True)
            operand = await self._receive(origin, tag, data)
            old = place.scratch(place.count) if fetching else None
            self._own.update(operand, place, old, reduction)
            if old is not None:
                self._channel.send(old, origin, tag + 1)
        except Exception as error:
            self._refuse(origin, tag, error, fetching)

    async def _swap(
        self, origin: int, tag: int, where: Place, operand: bytes, expected: bytes
    ) -> None:
        try:
            place = self._locate(origin, where)
            old = place.scratch(1)
            self._own.swap(bytes_region(operand), bytes_region(expected), place, old)
            self._channel.send(old, origin, tag + 1)
        except Exception as error:
            self._refuse(origin, tag, error, fetching=True)

    async def _flush(self, origin: int, tag: int) -> None:
        self._own.flush(local=False)
        protocol.answer(self._channel, origin, tag, self._refusals.pop(origin, None))

    async def _lock(self, origin: int, tag: int, exclusive: bool, patient: bool) -> None:
        def reply(granted: Operation[bool]) -> None:
            verdict = granted.result() if granted.error is None else _plain(granted.error)
            protocol.answer(self._channel, origin, tag, verdict)

        # It does not hold up the origin's later requests, one of which may withdraw it.
        self._desk.ask(self._own, origin, exclusive, patient).then(reply)

    async def _unlock(self, origin: int, tag: int) -> None:
        self._desk.release(self._own, origin)
        await self._flush(origin, tag)

    async def _wake(self, origin: int, tag: int) -> None:
        self._desk.review()

    async def _gone(self, origin: int, tag: int) -> None:
        self._desk.bury(origin)


def _plain(error: BaseException) -> list[object]:
    if isinstance(error, errors.MPIError):
        return [error.error_class, error.detail]
    error_class = errors.ERR_NO_MEM if isinstance(error, MemoryError) else errors.ERR_INTERN
    return [error_class, f"at the target: {error!r}"]
