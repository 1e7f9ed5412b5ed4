"""A rank's links: which kind reaches a peer, when one is opened, and what its end means.

Links are opened, accepted and ended on the control thread, which owns the state here.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from mpiaio._binding import Link, Operation, Peer, SelfLink, poll, start, wait
from mpiaio.engine import control_thread
from mpiaio.engine.control_thread import sleep
from mpiaio.runtime import descriptors, interfaces, links, listeners, settings, streams
from mpiaio.runtime.address_vector import AddressVector, Card, identity_of
from mpiaio.runtime.bootstrap.job import Job
from mpiaio.runtime.listeners import TcpListener, UnixListener
from mpiaio.runtime.streams import Stream, UnixAddress, Unreachable

if TYPE_CHECKING:
    from mpiaio.runtime.fabric import Fabric
    from mpiaio.runtime.handshake import Key

VERDICT_SECONDS = 5  # for the launcher to say that a rank which cannot be reached has finished
LINKING_SECONDS = 2  # at the exit, for a link on which to say goodbye to another job
LAST_FRAMES_SECONDS = 1  # for the links of a rank that has died to end by themselves
TURN_SECONDS = 1
DRAIN_PAUSE_SECONDS = 0.0005


def _run(steps: Callable[..., Coroutine[Any, Any, object]], *arguments: object) -> None:
    """Run a coroutine on the control thread. An exception in it is a bug, and ends the process."""
    control_thread.call_soon(lambda: start(steps(*arguments)).then(Operation.result))


@contextlib.contextmanager
def _holding_links(peer: Peer) -> Iterator[None]:
    """While a link is being opened: a close could miss it on one side, and end it on the other.

    The opener holds until it has the answer, and the acceptor until it has attached the link.
    """
    peer.hold_links(True)
    try:
        yield
    finally:
        peer.hold_links(False)


async def _close_decided(peer: Peer) -> None:
    """A peer that has closed its links may open a new one before its last frame is read here."""
    while peer.is_closing:
        await sleep(DRAIN_PAUSE_SECONDS)


def open_fabric(job: Job) -> "Fabric | None":
    # A job on one node needs neither module. Both are loaded now, since an import takes a
    # descriptor, which may be lacking when a link opens.
    from mpiaio.runtime import fabric, fabric_links  # noqa: F401

    return fabric.open_fabric(job)


class Connections:
    def __init__(self, address_vector: AddressVector) -> None:
        self.address_vector = address_vector
        self._job, self._own = address_vector.job, address_vector.own
        self._identity = identity_of(self._own)
        self._tcp_forced = settings.tcp_forced()
        settings.encryption()  # a bad value is refused now, and not at the first link
        self._listen_lock = threading.RLock()  # any thread may add a listener
        self._unix: UnixListener | None = None
        self._tcp: dict[str, TcpListener] = {}  # by the address that each is bound to
        self._fabric: Fabric | None = None
        self._dialing: set[Peer] = set()
        self._awaiting_verdict: set[Peer] = set()
        self._dead: set[Peer] = set()  # as the launcher says
        self._job.on_death = self._note_death
        self._stopping = False
        self._turn_taken: threading.Event | None = None
        self._own.attach(SelfLink(), Operation())
        # Descriptors on their way between a user's processes count against the limit too.
        descriptors.expect(self._job.local_size**2 * links.PASSED_DESCRIPTORS)

    # Accepting

    def listen(self) -> None:
        """Be reachable from this job's ranks, and from other jobs on this node."""
        with self._listen_lock:
            if self._unix is None:
                self._unix = UnixListener(self._job.socket_path(), self._accept_shared_memory)
                self._own.card.update(self._unix.address._asdict())
                if self._starts_across_nodes():
                    self.listen_on_tcp()
                elif self._tcp_forced:
                    self.listen_on_tcp(settings.interface() or interfaces.LOOPBACK)

    def _starts_across_nodes(self) -> bool:
        parents = self.address_vector.parents
        if self._job.local_size < self._job.size:
            return True
        return parents is not None and any(m[2] != self._own.node for m in parents.members)

    def listen_on_tcp(self, interface: str | None = None) -> None:
        """Be reachable from other nodes: on one interface, or else on all."""
        with self._listen_lock:
            bound, offered = interfaces.choose(interface, self._job.launcher_route)
            if not self._tcp and self._fabric is None:
                self._fabric = open_fabric(self._job)
            if bound not in self._tcp:
                from mpiaio.runtime.handshake import Key  # a job on one node does without

                accept = partial(self._accept_tcp, Key(self._job.secret, self._identity, True))
                self._tcp[bound] = listener = TcpListener(bound, offered, accept)
                self._own.card["tcp"] = listener.addresses + self._own.card.get("tcp", [])

    async def _accept_tcp(self, key: "Key", stream: Stream) -> None:
        from mpiaio.runtime import handshake

        with stream, contextlib.ExitStack() as unless_used:
            request = await handshake.read_request(stream, key)
            peer = self.address_vector.identify(links.identity_in(request))
            with _holding_links(peer):
                link = None
                if self._fabric is not None and not stream.shortage:
                    from mpiaio.runtime.fabric_links import accept_probe

                    link = await accept_probe(self._fabric, stream, request, unless_used)
                await _close_decided(peer)
                # A listener that stops ends its streams' input, so this link would end before its
                # goodbye. No message is lost: a TCP client sends none before it has the answer.
                if self._stopping:
                    return
                refusal = stream.shortage or _earlier_refusal(peer)
                await links.answer(stream, refusal)
                if refusal is None:
                    self._attach(peer, link or links.tcp_link_on(stream))
                    unless_used.pop_all()
                elif not peer.has_links:
                    self._give_up_on(peer, refusal)

    async def _accept_shared_memory(self, stream: Stream) -> None:
        with stream:
            identity, capacity = await links.peek_shared_memory_request(stream)
            peer = self.address_vector.identify(identity)
            with _holding_links(peer):
                await _close_decided(peer)
                if (refusal := stream.shortage or _earlier_refusal(peer)) is None:
                    try:
                        self._attach(peer, await links.accept_shared_memory(stream, capacity))
                    except OSError as error:
                        refusal = descriptors.describe(error)
            if refusal is not None:  # messages may be lost with the link, even if there is another
                self._give_up_on(peer, refusal)
            await links.answer(stream, refusal)

    # Opening

    def dial(self, peer: Peer) -> None:
        """Open a link, unless there is one or that is under way. From any thread."""
        if peer in self._dialing or peer in self._awaiting_verdict or peer in self._dead:
            return
        _run(self._dial, peer)
        in_library = threading.current_thread().name.startswith(control_thread.THREAD_PREFIX)
        if peer.node == self._own.node and not (self._tcp_forced or in_library):
            self._let_control_thread_run()

    def _let_control_thread_run(self) -> None:
        """Wait for it to take its next turn, in which it opens a shared-memory link.

        It needs the GIL for that, which the program may hold for long once its call has returned.
        """
        previous, self._turn_taken = self._turn_taken, (taken := threading.Event())
        control_thread.call_soon(taken.set)
        if previous is None or previous.is_set():  # else it is held up: one wait was enough
            taken.wait(TURN_SECONDS)

    async def _dial(self, peer: Peer) -> None:
        busy = peer in self._dialing or peer in self._awaiting_verdict
        if busy or self._stopping or not peer.needs_link:
            return
        self._dialing.add(peer)
        with _holding_links(peer):
            try:
                await self._open_link(peer)
            except Exception as error:
                await self._dial_failed(peer, error)
            finally:
                self._dialing.discard(peer)

    async def _open_link(self, peer: Peer) -> None:
        card = self.address_vector.card_of(peer)
        if card is None:
            raise ConnectionRefusedError("it ended before it started MPI")
        is_local = peer.node == self._own.node and "path" in card
        if is_local and not (self._tcp_forced and "tcp" in card):
            try:
                return await self._open_shared_memory(peer, card)
            except Unreachable as unreachable:
                if not ("tcp" in card and unreachable.any_is(FileNotFoundError)):
                    raise
        if "tcp" not in card:
            raise OSError(f"it is on node {peer.node}, and does not listen for other nodes")
        from mpiaio.runtime.handshake import Key

        key = Key(card["secret"], identity_of(peer), peer.node == self._own.node)
        if self._fabric is None or peer.node in self._fabric.unreached_nodes:
            link = await links.open_tcp(card["tcp"], key, self._identity)
        else:
            from mpiaio.runtime.fabric_links import open_link

            link = await open_link(self._fabric, peer, card["tcp"], key, self._identity)
        self._attach(peer, link)

    async def _open_shared_memory(self, peer: Peer, card: Card) -> None:
        address = UnixAddress(card["path"], card["alias"])
        capacity = links.ring_capacity(self._job.local_size)
        link, stream = await links.open_shared_memory(address, self._identity, capacity)
        self._attach(peer, link, start(self._await_answer(peer, stream)))

    async def _await_answer(self, peer: Peer, stream: Stream) -> None:
        try:
            with _holding_links(peer):
                await links.await_answer(stream)
        except links.Refused as refusal:  # messages may be lost, even if there is another link
            self._give_up_on(peer, str(refusal))

    async def _dial_failed(self, peer: Peer, error: Exception) -> None:
        cause = descriptors.describe(error)
        causes = error.errors if isinstance(error, Unreachable) else [error]
        if any(isinstance(each, FileNotFoundError | ConnectionError) for each in causes):
            # A refusal on this node proves that the peer has stopped listening. A missing socket
            # file does not, and a refusal from another node may be a firewall's.
            has_stopped = peer.node == self._own.node and all(
                isinstance(each, ConnectionRefusedError | BrokenPipeError) for each in causes
            )
            await self._lost(peer, None, None if has_stopped else cause)
        elif not peer.has_links:
            self._give_up_on(peer, cause)

    # A link's life and end

    def _attach(self, peer: Peer, link: Link, answered: Operation[None] | None = None) -> None:
        if peer.gone:  # it was given up while this link was being opened
            links.close(link)
            return
        closure: Operation[None] = Operation()
        closure.then(lambda _: _run(self._link_ended, peer, link, answered))
        peer.attach(link, closure)

    async def _link_ended(self, peer: Peer, link: Link, answered: Operation[None] | None) -> None:
        links.close(link)
        if answered is not None and not peer.gone:  # a refusal also ends the link, and tells why
            await answered
        if link.was_altered and not peer.said_goodbye:  # messages are lost, whatever it does next
            self._give_up_on(peer, "TLS has found bytes on its link that it did not send")
        elif peer.severed:  # else the two sides have agreed to close, or another link is yet to end
            ended = f"its link has failed: {link.trouble}" if link.trouble else "its link has ended"
            await self._lost(peer, peer.said_goodbye, None if peer.said_goodbye else ended)

    async def _lost(self, peer: Peer, said_goodbye: bool | None, doubt: str | None) -> None:
        """A link has ended, or none can be opened: find out whether the peer finished or died.

        `said_goodbye` is None if there was no link. `doubt` is what to report of a rank that may
        still be running, if the launcher does not say in time that it has finished.
        """
        if self._unix is not None:
            await self._unix.drain()  # its last messages may be on a link that waits there
        if peer.gone or peer in self._awaiting_verdict:
            return
        if peer.has_links:
            if peer.severed:
                control_thread.call_later(VERDICT_SECONDS, partial(self._end_if_half_open, peer))
        elif peer in self._dead:
            self.address_vector.mark_gone(peer, died=True)
        elif peer.job != self._job.id:
            if said_goodbye is None and not peer.said_goodbye:
                peer.trouble = doubt
            self.address_vector.mark_gone(peer, died=not peer.said_goodbye)
        elif not self._stopping:
            self._awaiting_verdict.add(peer)
            if peer.said_goodbye:  # perhaps on a link that was accepted, and has ended, just now
                said_goodbye, doubt = True, None
            if said_goodbye is None and not self._job.supervised:  # its end is only inferred
                peer.trouble = doubt
            timer = None
            if doubt is not None:
                timer = control_thread.call_later(
                    VERDICT_SECONDS, partial(self._overdue, peer, doubt)
                )
            self._job.confirm_end(peer.rank, said_goodbye, partial(self._finished, peer, timer))

    def _note_death(self, rank: int) -> None:
        peer = self.address_vector.world[rank]
        self._dead.add(peer)
        self._awaiting_verdict.discard(peer)
        _run(self._read_last_frames, peer)

    async def _read_last_frames(self, peer: Peer) -> None:
        """A dead rank's links end only once its memory is freed, and never if its node was lost."""
        if self._unix is not None:
            await self._unix.drain()
        if peer.has_links and (peer.node != self._own.node or self._tcp_forced):
            await sleep(LAST_FRAMES_SECONDS)  # they may be in flight; `_lost` is mostly sooner
            return self._give_up_on(peer, None)
        frames = None
        while frames != (frames := peer.frames_received):
            poll()
        self.address_vector.mark_gone(peer, died=True)

    def _finished(self, peer: Peer, timer: control_thread.Timer | None) -> None:
        if timer is not None:
            timer.cancel()
        self._awaiting_verdict.discard(peer)
        if not peer.has_links:  # else it has reached this process meanwhile, and that link will end
            self.address_vector.mark_gone(peer, died=False)

    def _overdue(self, peer: Peer, cause: str) -> None:
        self._awaiting_verdict.discard(peer)
        if peer.has_links:
            self._end_if_half_open(peer)
        else:
            self._give_up_on(peer, cause)

    def _end_if_half_open(self, peer: Peer) -> None:
        """If the link that this process wrote to broke alone, nothing else will end the other."""
        if peer.severed and peer.has_links and not peer.said_goodbye:
            self._give_up_on(peer, "one of its two links has ended")

    def _give_up_on(self, peer: Peer, cause: str | None) -> None:
        """Treat a peer that may be alive as dead. Its links end, so that it does not wait."""
        if not peer.gone:
            peer.trouble = cause
            peer.detach()
            self.address_vector.mark_gone(peer, died=True)

    # This process's end

    def hand_over(self) -> None:
        """Give the peers all that was sent to them, matched or not, and say goodbye.

        This waits for their progress threads at most, never for their programs.
        """
        peers = [peer for peer in self.address_vector.known() if peer is not self._own]
        for peer in peers:
            peer.hold_links(True)  # for good: a goodbye needs a link

        def all_sent() -> bool:
            unsent = [peer for peer in peers if peer.has_unsent]
            for peer in unsent:
                peer.push_payloads()
            return not unsent

        _drive_until(all_sent)
        stopped: Operation[None] = Operation()
        _run(self._stop, stopped)
        wait(stopped)
        known = self.address_vector.known()
        peers = [p for p in known if p.has_links and not p.is_closing and p is not self._own]
        for peer in peers:
            peer.say_goodbye()
        _drive_until(all_sent)
        # Closing a socket with unread input discards what the peer has not acknowledged.
        _drive_until(lambda: not any(link.in_transit() for p in peers for link in p.links))

    async def _stop(self, stopped: Operation[None]) -> None:
        # Without a link to say goodbye on, another job would take this rank for dead.
        deadline = streams.Deadline(LINKING_SECONDS)
        for peer in self.address_vector.known():
            while peer.job != self._job.id and not deadline.has_passed():
                if not (peer.is_closing or (peer.needs_link and peer.in_use)):
                    break
                await sleep(DRAIN_PAUSE_SECONDS)
        self._stopping = True
        # The socket file stays until the process ends, so that a peer sees a refusal.
        for listener in (self._unix, *self._tcp.values()):
            if listener is not None:
                await listener.stop()
        # The peer may have attached a link that is still being opened here. With no launcher to
        # ask, it would take the end of that link for a death, unless it gets a goodbye.
        while not self._job.supervised and any(p.job == self._job.id for p in self._dialing):
            await sleep(DRAIN_PAUSE_SECONDS)
        stopped.finish()

    def close(self) -> None:
        """Close this process's descriptors: once the engine has stopped, or in a forked child."""
        listeners.close_all()
        streams.close_all()
        links.close_all()
        if self._fabric is not None:
            self._fabric.endpoint.close()


def _earlier_refusal(peer: Peer) -> str | None:
    if peer.gone:
        return f"it has given this process up: {peer.trouble or 'an earlier link has ended'}"
    return None


def _drive_until(condition: Callable[[], bool]) -> None:
    while not condition():
        if not poll():
            time.sleep(DRAIN_PAUSE_SECONDS)
