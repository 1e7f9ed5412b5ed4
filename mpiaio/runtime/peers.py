"""Telling other processes about peers, as plain data with their credentials."""

from collections.abc import Iterable
from typing import Any

from mpiaio._binding import Peer
from mpiaio.runtime import process

# Each is [job, rank, node, card]. The cards hold their jobs' secrets.
Exported = list[Any]


def export_peers(peers: Iterable[Peer]) -> Exported:
    connections = process.connections()
    connections.listen()
    card_of = connections.address_vector.card_of
    return [[peer.job, peer.rank, peer.node, card_of(peer)] for peer in peers]


def export_self(on_tcp: bool, interface: str | None = None) -> Any:
    """This process in exported form. With `on_tcp`, it first becomes reachable from other nodes."""
    if on_tcp:
        process.connections().listen_on_tcp(interface)
    return export_peers([process.own_peer()])[0]


def nodes_of(exported: Exported) -> set[str]:
    return {node for _, _, node, _ in exported}


def import_peers(exported: Iterable[Any]) -> list[Peer]:
    address_vector = process.connections().address_vector
    peers = []
    for job, rank, node, card in exported:
        peer = address_vector.find(job, rank)
        peers.append(peer)
        if peer is not address_vector.own and card is not None:
            peer.node = node
            if card.get("continues"):
                peer.set_job_continues()
            # A card only grows, so the one with more addresses is the later one.
            if peer.card is None or len(card.get("tcp", ())) > len(peer.card.get("tcp", ())):
                peer.card = card
    return peers


def are_exported(data: object) -> bool:
    """Whether what another job has sent is fit for `import_peers`."""
    return isinstance(data, list) and bool(data) and all(map(_is_exported, data))


def _is_exported(entry: Any) -> bool:
    match entry:
        case [str(job), int(rank), str(), {"secret": bytes(), "path": str(), "alias": str()}]:
            own, addresses = process.job(), entry[3].get("tcp", [])
            # Bytes that are not UTF-8 arrive as surrogates, which cannot be printed or encoded.
            fits = job.isprintable() and len(job.encode()) <= 64
            fits &= 0 <= rank < (own.size if job == own.id else 1 << 31)
            return fits and isinstance(addresses, list) and all(map(_is_tcp_address, addresses))
    return False


def _is_tcp_address(address: object) -> bool:
    match address:
        case [str(), int(port)]:
            return 0 < port < 1 << 16
    return False


def spans_nodes() -> bool:
    """Whether this process knows a living one on another node."""
    here = ("", process.own_peer().node)  # it is empty until the peer has been imported
    known = process.connections().address_vector.known()
    return any(peer.node not in here and not peer.gone for peer in known)
