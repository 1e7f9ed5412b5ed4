"""Ranks die at seeded random moments, most often inside Agree and Shrink.

.ci/full sets RANDOM_DEATH_JOBS to run more jobs.
"""

import json
import os
import random

import pytest

# Each rank prints every verdict as it gets it, so those of ranks that die later count too.
JOB = """
import json, os, signal, sys
import numpy as np
from mpiaio import MPI

comm = MPI.COMM_WORLD.Dup()
me, plan = comm.rank, json.loads(sys.argv[1])
doomed = {int(rank) for rank in plan}
comm.Agree(1)

def say(*verdict):
    os.write(1, f"{json.dumps([me, step, *verdict])}\\n".encode())

members, step = list(range(comm.size)), 0
while step < 12 or doomed & set(members):
    step += 1
    if plan.get(str(me), [0])[0] == step:
        signal.setitimer(signal.ITIMER_REAL, plan[str(me)][1])  # SIGALRM is fatal
    works = True
    try:
        if step % 3 == 0:
            total = np.array([float(me)])
            comm.Allreduce(MPI.IN_PLACE, total)
            assert total[0] == sum(members)
    except (MPI.ProcessFailed, MPI.Revoked):
        comm.Revoke()
        works = False
    flag = np.array([~(2 << me) & ~(not works)], "i")
    try:
        comm.Iagree(flag).Wait()
        missed = []
    except MPI.ProcessFailed as error:
        missed = error.ranks
    if missed or step % 2:
        old, comm = comm, comm.Shrink()
        members = comm.group.Translate_ranks(None, MPI.COMM_WORLD.group)
        old.Free()
    say(int(flag[0]), missed, members)
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_DEATH_JOBS", 6))))
def test_survivors_neither_hang_nor_disagree(launch, seed):
    chance = random.Random(seed)
    size = chance.randint(2, 7)
    doomed = chance.sample(range(size), chance.randint(1, size - 1))
    first = chance.randint(1, 6)
    plan = {
        rank: [first + chance.choice([0, 0, 1, 3]), 10 ** chance.uniform(-5, -2.3)]
        for rank in doomed
    }
    env = {"MPIAIO_TRANSPORT": chance.choice(["auto", "auto", "tcp"])}
    result = launch(
        JOB, size, options=["--on-failure", "continue"], args=[json.dumps(plan)], env=env
    )
    verdicts, last_steps = {}, {}
    for rank, step, *verdict in map(json.loads, result.check().stdout.splitlines()):
        assert verdicts.setdefault(step, verdict) == verdict
        assert not verdict[0] & 2 << rank  # its own flag has counted
        last_steps[rank] = step
    survivors = sorted(set(range(size)) - set(doomed))
    assert {last_steps[rank] for rank in survivors} == {max(verdicts)}
    assert verdicts[max(verdicts)][-1] == survivors
    assert "Traceback" not in result.stderr
