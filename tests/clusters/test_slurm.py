"""mpiaio-launch in the allocations of a Slurm whose two nodes have two stand-in GPUs each."""

from collections import Counter

import pytest

REPORT = (
    "echo $SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES:$MPI_LOCALNRANKS$SLURM_LOCALID$SLURM_GPUS_PER_TASK"
)


@pytest.fixture(autouse=True)
def gpus(monkeypatch):
    monkeypatch.setenv("MOCK_GPUS", "1")


def ranks_in(slurm, allocation, *prefix):
    launch = ["mpiaio-launch", "sh", "-c", REPORT]
    result = slurm.run("salloc", "-Q", "-N2", *allocation.split(), *prefix, *launch)
    return Counter(result.check().lines)


def test_ranks_have_all_gpus_of_their_node(slurm):
    both = {"n1:0,1:2": 2, "n2:0,1:2": 2}
    for allocation, expected in {
        "--ntasks-per-node=2 --gpus=4": both,
        "--gpus=mock:4 --ntasks-per-gpu=1": both,
        "-n3 --gpus-per-task=1": {"n1:0,1:21": 2, "n2:0:11": 1},
        "--gres=gpu:1 -c2": {"n1:0:1": 1, "n2:0:1": 1},
    }.items():
        assert ranks_in(slurm, allocation) == expected, allocation


def test_launch_from_inside_a_step_has_the_whole_allocation(slurm):
    for allocation, step, expected in [
        ("-n6", "-c2 --exact", {"n1::4": 4, "n2::2": 2}),
        ("-n3 -c2", "--mpi=pmi2", {"n1::2": 2, "n2::1": 1}),
        ("-n5 --exclusive --gres=gpu:2", "--gres=gpu:1", {"n1:0,1:3": 3, "n2:0,1:2": 2}),
    ]:
        prefix = ["srun", "-N1", "-n1", *step.split(), "env", "SLURM_LABELIO=1"]
        assert ranks_in(slurm, allocation, *prefix) == expected, allocation
