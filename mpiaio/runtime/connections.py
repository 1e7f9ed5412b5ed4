"""A rank's links: which kind reaches a peer, when one is opened, and what its end means."""

import contextlib
import resource
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio.engine import background, failures, progress
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation
from mpiaio.runtime import local_links, settings
from mpiaio.runtime.directory import Directory, identity_of
from mpiaio.transport.link import Link
from mpiaio.transport.loopback import LoopbackLink

if TYPE_CHECKING:
    from mpiaio.runtime.tcp_links import TcpListener

VERDICT_SECONDS = 5  # for the launcher to say that a peer which refuses connections has finished
LINKING_SECONDS = 2
DRAIN_PAUSE_SECONDS = 0.0005
DESCRIPTORS_PER_LINK = 2


class Connections:
    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self._job, self._own = directory.job, directory.own
        self._tcp_forced = settings.tcp_forced()
        self._local: local_links.LocalListener | None = None
        self._tcp: TcpListener | None = None
        self._dialing: dict[Endpoint, object] = {}
        self._links: set[Link] = set()
        self._listen_lock = threading.RLock()
        self._stopping = False
        self._own.attach(LoopbackLink(), Operation())
        failures.linked(self._own)
        # Descriptors on their way between a user's processes count against the limit too.
        allow_descriptors(self._job.local_size**2 * DESCRIPTORS_PER_LINK)

    def listen(self) -> None:
        """Be reachable from this job's ranks, and from other jobs on this node."""
        with self._listen_lock:
            if self._local is None:
                path = self._job.socket_path()
                self._local = local_links.LocalListener(path, self._adopt)
                self._own.card["path"] = path
                if self._starts_across_nodes():
                    self.listen_on_tcp()
                elif self._tcp_forced:
                    self.listen_on_tcp(settings.interface() or "127.0.0.1")

    def _starts_across_nodes(self) -> bool:
        parents = self.directory.parents.members if self.directory.parents else ()
        spread = self._job.local_size < self._job.size
        return spread or any(node != self._own.node for _, _, node, _ in parents)

    def listen_on_tcp(self, interface: str | None = None) -> None:
        """Be reachable from other nodes: on one interface, or else on all."""
        from mpiaio.runtime import addresses
        from mpiaio.runtime.tcp_links import TcpListener

        with self._listen_lock:
            bound, offered = addresses.choose(interface, self._job.launcher_route)
            if self._tcp is None:
                self._tcp = TcpListener(self._job.secret, identity_of(self._own), self._adopt)
            self._own.card["tcp"] = self._tcp.listen(bound, offered)

    def dial(self, peer: Endpoint) -> None:
        """Open a link, unless that is under way. From any thread."""
        claim = object()
        if self._stopping or self._dialing.setdefault(peer, claim) is not claim:
            return
        try:
            if peer.needs_link:
                self._dial(peer)
            else:
                self._dialing.pop(peer, None)  # taking the peer's link may have done so already
        except (FileNotFoundError, ConnectionError):
            background.call_soon(partial(self._vanished, peer, linked=False))
        except BaseException as error:
            self._dialing.pop(peer, None)
            peer.trouble = str(error)
            if isinstance(error, OSError):
                background.call_soon(partial(self._give_up_on, peer))
            else:  # an interrupt: the sends that are queued still need their link
                background.call_soon(partial(self.dial, peer))
                raise

    def _dial(self, peer: Endpoint) -> None:
        card = self.directory.card_of(peer)
        if card is None:
            raise FileNotFoundError
        local = peer.node == self._own.node and "path" in card
        if "tcp" in card and (self._tcp_forced or not local):
            from mpiaio.runtime.tcp_links import Opener

            opener = Opener(card, identity_of(self._own), identity_of(peer))
            opener.outcome.then(partial(self._tcp_opened, peer))
        elif local:
            capacity = local_links.ring_capacity(self._job.local_size)
            self._attach(
                peer, local_links.open_link(card["path"], identity_of(self._own), capacity)
            )
        else:
            raise OSError(f"it is on node {peer.node}, and does not listen for other nodes")

    def _tcp_opened(self, peer: Endpoint, outcome: Operation[Link]) -> None:
        if outcome.error is None:
            self._attach(peer, outcome.result())
            return
        peer.trouble = str(outcome.error)
        give_up = partial(self._give_up_on, peer)
        if getattr(outcome.error, "refused", False):
            background.call_later(VERDICT_SECONDS, give_up)
            background.call_soon(partial(self._vanished, peer, linked=False))
        else:
            give_up()

    def _give_up_on(self, peer: Endpoint) -> None:
        self._dialing.pop(peer, None)
        if not peer.links:
            self.directory.mark_gone(peer, died=True)

    def _adopt(self, identity: bytes, link: Link) -> None:
        self._attach(self.directory.identify(identity), link)

    def _attach(self, peer: Endpoint, link: Link) -> None:
        self._links.add(link)
        allow_descriptors(len(self._links) * DESCRIPTORS_PER_LINK)
        closure: Operation[None] = Operation()
        closure.notify(lambda _: background.call_soon(partial(self._link_ended, peer, link)))
        peer.attach(link, closure)
        self._dialing.pop(peer, None)
        failures.linked(peer)

    def _link_ended(self, peer: Endpoint, link: Link) -> None:
        self._links.discard(link)
        link.close()
        self._vanished(peer, linked=True)

    def _vanished(self, peer: Endpoint, linked: bool) -> None:
        """On the background thread, which alone accepts, so that no link is half way in."""
        self._dialing.pop(peer, None)
        if self._local is not None and not self._stopping:
            self._local.take_waiting()  # its last messages may be on a link that is still queued
        if peer.links or peer.gone:
            return
        if peer.job != self._job.id:
            self.directory.mark_gone(peer, died=not peer.said_goodbye)
        elif not self._stopping:
            self._dialing[peer] = None  # nothing more to try
            finished = partial(self.directory.mark_gone, peer, died=False)
            self._job.confirm_end(peer.rank, peer.said_goodbye if linked else None, finished)

    def hand_over(self) -> None:
        """Give the peers all that was sent to them, matched or not, and say goodbye.

        This waits for their background threads at most, never for their programs.
        """
        peers = [peer for peer in self.directory.known() if peer is not self._own]

        def all_sent() -> bool:
            unsent = [peer for peer in peers if peer.has_unsent]
            for peer in unsent:
                peer.push_offers()
            return not unsent

        _drive_until(all_sent)
        # Without a link to say goodbye on, another job would take this rank for dead.
        deadline = time.monotonic() + LINKING_SECONDS
        _drive_until(lambda: not self._is_dialing_other_jobs() or time.monotonic() > deadline)
        stopped: Operation[None] = Operation()
        background.call_soon(partial(self._stop_listening, stopped))
        progress.wait(stopped)
        peers = [peer for peer in self.directory.known() if peer.links and peer is not self._own]
        for peer in peers:
            peer.say_goodbye()
        _drive_until(all_sent)
        # Closing a socket with unread input discards what the peer has not acknowledged.
        _drive_until(lambda: not any(link.in_transit() for p in peers for link in p.links))

    def _is_dialing_other_jobs(self) -> bool:
        return any(peer.job != self._job.id and not peer.links for peer in list(self._dialing))

    def _stop_listening(self, stopped: Operation[None]) -> None:
        self._stopping = True
        for listener in (self._local, self._tcp):
            if listener is not None:
                listener.stop()
        stopped.finish()

    def close(self, inherited: bool) -> None:
        """Close everything. What is `inherited` by a fork still serves the parent."""
        for listener in (self._local, self._tcp):
            if listener is not None:
                listener.close()
        for peer in self.directory.known():
            if inherited:
                peer.disown()
                continue
            peer.detach()
            for send in peer.end(died=False):
                send.fail(errors.MPIError(errors.ERR_OTHER, "MPI was finalized"))
        for link in self._links:
            link.close()


def _drive_until(condition: Callable[[], bool]) -> None:
    while not condition():
        if not progress.poll():
            time.sleep(DRAIN_PAUSE_SECONDS)


def allow_descriptors(count: int) -> None:
    """Raise the soft limit when links would take a good part of it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 2 * count > soft != hard:
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * count, hard), hard))
