"""A cancelled Iaccept or Iconnect loses nothing."""

import asyncio
import random
import time

import pytest
from dynamic.other_jobs import info
from launching import wait_until
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.collectives import agreement
from mpiaio.comm.dynamic import ports
from mpiaio.engine.control_thread import sleep

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF


def sides():
    """The last rank is the client, and the others are the server, which has two ports."""
    is_client = world.rank == world.size - 1
    names = world.bcast([MPI.Open_port(), MPI.Open_port()] if world.rank == 0 else None)
    return is_client, world.Split(is_client), *names


def cancel_once_done(request):
    wait_until(request.done, 30)
    assert request.cancel()


@pytest.mark.mpiaio(ranks=[2, 3])
def test_cancelled_accept_takes_no_client():
    is_client, group, port, other = sides()
    if not is_client:
        request = group.Iaccept(port)
        time.sleep(0.05)
        request.Cancel()
        request.Wait(status := MPI.Status())
        assert status.Is_cancelled()
    world.Barrier()
    if is_client:
        with raises_class(MPI.ERR_PORT, "nobody accepted"):
            group.Connect(port, info(timeout=0.3))
    world.Barrier()
    if is_client or world.rank == 0:
        (alone.Connect if is_client else alone.Accept)(port).Disconnect()
    (group.Connect if is_client else group.Accept)(other).Disconnect()


@pytest.mark.mpiaio(ranks=2)
def test_closing_the_port_after_a_cancel_fails_no_later_accept():
    for _ in range(10):
        port = MPI.Open_port() if world.rank == 0 else None
        with raises_class(MPI.ERR_PORT, "no client came"):
            world.Accept(port, info(timeout=0))
        request = world.Iaccept(port)
        time.sleep(0.02)
        assert request.cancel()
        if port:
            MPI.Close_port(port)


@pytest.mark.mpiaio(ranks=[2, 3])
def test_unread_client_goes_to_the_next_accept_at_its_port():
    is_client, group, port, other = sides()
    if is_client:
        for number, name in enumerate((port, other, port, port)):
            group.Connect(name).bcast(number, MPI.ROOT)
        world.Barrier()
        return
    cancel_once_done(group.Iaccept(port))
    assert [group.Accept(name).bcast(None) for name in (other, port)] == [1, 0]
    for number in (2, 3):  # one rank alone cancels, and the others go on
        if group.rank == number % group.size:
            cancel_once_done(group.Iaccept(None if group.rank else port))
        assert group.Accept(None if group.rank else port).bcast(None) == number
        assert group.allreduce(1) == group.size
    world.Barrier()


@pytest.mark.mpiaio(ranks=3)
def test_unread_client_is_never_taken_for_one_at_another_port():
    is_client, group, port, other = sides()
    if is_client:
        for name in (port, other):
            group.Connect(name).bcast(name, MPI.ROOT)
        world.Barrier()
        return
    cancel_once_done(group.Iaccept(None if group.rank else port))
    if group.rank == 0:
        with raises_class(MPI.ERR_PORT, "pass the port on every rank"):
            group.Accept(other)
    for name in (port, other):
        assert group.Accept(None if group.rank else name).bcast(None) == name
    world.Barrier()


@pytest.mark.mpiaio(ranks=2)
def test_unread_client_goes_to_an_accept_that_already_waits():
    is_client, group, port, _ = sides()
    if is_client:
        other = group.Connect(port)
    else:
        first, second = group.Iaccept(port), alone.Iaccept(port)
        cancel_once_done(first)
        other = second.wait()
    assert other.sendrecv(is_client, 0, source=0) != is_client
    other.Disconnect()


@pytest.mark.mpiaio(ranks=3, timeout=30)
def test_overlapping_accepts_keep_their_order_when_the_first_is_slow_to_begin(monkeypatch):
    is_client, group, port, _ = sides()
    if is_client:
        for number in range(2):
            group.Connect(port).bcast(number, MPI.ROOT)
        return
    agree, delays = agreement.agree, [0.3]

    async def first_is_slow(*args, **kwargs):
        delay = delays.pop() if delays else 0
        result = await agree(*args, **kwargs)
        await sleep(delay)
        return result

    monkeypatch.setattr(agreement, "agree", first_is_slow)
    requests = [group.Iaccept(port) for _ in range(2)]
    assert [request.wait().bcast(None) for request in requests] == [0, 1]


@pytest.mark.parametrize("canceller", [0, 1])
@pytest.mark.parametrize("all_name_the_port", [False, True])
@pytest.mark.mpiaio(ranks=3, timeout=30)
def test_overlapping_accepts_keep_their_order_when_one_rank_cancels(canceller, all_name_the_port):
    is_client, group, port, _ = sides()
    if is_client:
        for number in range(3):
            world.Barrier()
            group.Connect(port).bcast(number, MPI.ROOT)
        return
    name = port if all_name_the_port or group.rank == 0 else None
    requests = [group.Iaccept(name) for _ in range(3)]
    if group.rank == 0:
        wait_until(lambda: len(ports.find(port)._accepts) == 3)
    group.Barrier()
    if group.rank == canceller:
        assert requests.pop(0).cancel()
    for number in range(3):
        if group.rank == canceller and number == 1:  # the first client came before this retry
            requests.append(group.Iaccept(name))
        world.Barrier()
        assert requests[number].wait().bcast(None) == number


@pytest.mark.parametrize("all_name_the_port", [False, True])
@pytest.mark.mpiaio(ranks=3, timeout=30)
def test_ranks_that_retry_one_of_two_ports_agree_on_both(all_name_the_port):
    is_client, group, port, other = sides()
    if is_client:
        world.Barrier()
        for name in (other, port):
            group.Connect(name).bcast(name, MPI.ROOT)
        return

    def accept(name):
        return group.Iaccept(name if all_name_the_port or group.rank == 0 else None)

    first, second = accept(port), accept(other)
    if group.rank == 0:
        wait_until(lambda: ports.find(port)._accepts and ports.find(other)._accepts)
    group.Barrier()
    assert first.cancel()
    again = accept(port)
    world.Barrier()
    assert [request.wait().bcast(None) for request in (second, again)] == [other, port]


@pytest.mark.mpiaio(ranks=2)
def test_cancelled_connect_leaves_the_line_or_keeps_its_server():
    is_client, group, port, _ = sides()
    if is_client:
        request = group.Iconnect(port)
        world.Barrier()
        assert request.cancel()
        world.Barrier()
        cancel_once_done(group.Iconnect(port))
        group.Connect(port).Disconnect()
    else:
        line = ports.find(port)._clients
        wait_until(lambda: line)
        world.Barrier()
        wait_until(lambda: not line)
        world.Barrier()
        group.Accept(port).Disconnect()


@pytest.mark.mpiaio(ranks=[2, 4])
async def test_ranks_that_time_out_at_random_agree_on_every_connection():
    is_client = world.rank >= world.size // 2
    group, port = world.Split(is_client), world.bcast(MPI.Open_port())
    rng = random.Random(world.rank)
    begin = group.Iconnect if is_client else group.Iaccept
    for number in range(60):
        other, timeout = None, 0.002
        while other is None:
            try:
                async with asyncio.timeout(rng.random() * timeout):
                    other = await begin(port)
            except TimeoutError:
                timeout *= 1.3
        assert await other.iallgather(number) == [number] * other.remote_size
        await other.Idisconnect()
