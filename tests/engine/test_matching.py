"""Matching, held against a model that keeps two plain lists."""

import random

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD


class Model:
    def __init__(self):
        self.messages, self.receives, self.matches = [], [], {}

    @staticmethod
    def accepts(pattern, message):
        _, source, tag = message
        return pattern[0] in (MPI.ANY_SOURCE, source) and pattern[1] in (MPI.ANY_TAG, tag)

    def arrive(self, message):
        for receive in self.receives:
            if self.accepts(receive[1], message):
                self.receives.remove(receive)
                self.matches[receive[0]] = message
                return
        self.messages = sorted([*self.messages, message])

    def first(self, pattern):
        return next((m for m in self.messages if self.accepts(pattern, m)), None)

    def post(self, name, pattern):
        if message := self.first(pattern):
            self.messages.remove(message)
            self.matches[name] = message
        else:
            self.receives.append((name, pattern))

    def cancel(self, name):
        self.receives = [receive for receive in self.receives if receive[0] != name]
        if name in self.matches:
            self.arrive(self.matches.pop(name))


@pytest.mark.mpiaio(ranks=3)
@pytest.mark.parametrize("seed", range(3))
def test_random_sends_receives_probes_and_cancels(seed):
    """All ranks draw the same steps. Rank 0 receives, and a barrier fixes the order of arrival."""
    draw, model, comm = random.Random(seed), Model(), world.Dup()
    requests, sends = {}, []

    def read(name):
        request, into = requests.pop(name)
        number, source, tag = model.matches.pop(name)
        if world.rank == 0:
            request.Wait(status := MPI.Status())
            assert (status.source, status.tag) == (source, tag)
            assert (into[: status.Get_count(MPI.INT)] == number).all()

    def post(name, pattern):
        into = np.zeros(40_000, "i4")
        requests[name] = (comm.Irecv(into, *pattern) if world.rank == 0 else None), into
        model.post(name, pattern)

    for step in range(1500):
        action = draw.choices(["send", "post", "probe", "cancel", "read"], [6, 7, 1, 2, 5])[0]
        pattern = draw.choice([MPI.ANY_SOURCE, 0, 1, 2]), draw.choice([MPI.ANY_TAG, 0, 1, 2])
        if action == "send":
            source, tag = draw.randrange(3), draw.randrange(3)
            data = np.full(draw.choice([1, 1, 500, 12_000, 40_000]), step, "i4")
            world.Barrier()  # or it could arrive while rank 0 is still at an earlier step
            if world.rank == source:
                sends.append(comm.Isend(data, 0, tag))
                world.Ssend(b"", 0) if source else None
            elif world.rank == 0:
                world.Recv(bytearray(), source)  # on the same link, so the envelope is here
            model.arrive((step, source, tag))
        elif action == "post":
            post(step, pattern)
        elif action == "probe" and world.rank == 0:
            expected, status = model.first(pattern), MPI.Status()
            assert comm.Iprobe(*pattern, status) == (expected is not None)
            assert expected is None or (status.source, status.tag) == expected[1:]
        elif action == "cancel" and requests:
            name = draw.choice(list(requests))
            request, _ = requests.pop(name)
            assert request is None or request.cancel()
            model.cancel(name)
        elif action == "read" and model.matches:
            read(draw.choice(list(model.matches)))
    for name in range(len(model.messages)):
        post(("rest", name), (MPI.ANY_SOURCE, MPI.ANY_TAG))
    for name in list(model.matches):
        read(name)
    assert world.rank or not any(request.Test() for request, _ in requests.values())
    MPI.Request.Waitall(sends)
    world.Barrier()
