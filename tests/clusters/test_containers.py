"""Ranks in containers, with their own files, pids or CPU quota."""

import os
import random
from pathlib import Path

import pytest

from mpiaiod import places, processors

TOUR = ["python", Path(__file__).with_name("sandbox_tour.py"), "file"]
HIDING = 'mount -t tmpfs -o mode=700 none "$MPIAIO_RUNTIME_DIR" && exec "$@"'
PRIVATE = ["unshare", "--mount", "sh", "-c", HIDING, "sh", *TOUR]
OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", *TOUR]


@pytest.mark.parametrize(
    ("launcher", "programs", "nodes"),
    [
        ("mpiexec.hydra", ["-n", 2, *TOUR, ":", "-n", 2, *PRIVATE], "[2, 2, 1, 1] True"),
        ("mpiexec.hydra", ["-n", 3, *OWN_PIDS], "[3, 3, 3] False"),
        ("mpiaio-launch", ["-n", 1, *TOUR, ":", "-n", 2, *PRIVATE], "[3, 3, 3] False"),
    ],
    ids=["private directories", "one directory", "private directories and a daemon"],
)
def test_ranks_in_containers_work_together(hydra, isolated, launcher, programs, nodes):
    isolated.environment["PATH"] = hydra.environment["PATH"]
    result = isolated.run(launcher, *programs).check()
    assert (result.lines, result.stderr) == ([nodes, "the others have finished"], "")


def test_a_container_that_hides_the_daemon_altogether_is_told_what_to_mount(isolated):
    result = isolated.run("mpiaio-launch", "-n", 2, *OWN_PIDS[:4], *PRIVATE)
    assert result.status == 1 and "needs the runtime directory mounted" in result.stderr


def test_ranks_share_a_node_if_they_share_its_runtime_directory():
    generator = random.Random(0)
    for _ in range(200):
        found = [
            (
                f"{generator.choice('ab')}/boot",
                generator.randbytes(1)[:1] if generator.random() < 0.3 else b"",
            )
            for _ in range(5)
        ]
        nodes = places.divide_nodes(found)
        for one, node in zip(found, nodes, strict=True):
            assert [other == node for other in nodes] == [other == one for other in found]
            assert places.host_of(node) == places.host_of(one[0])
            is_whole = all(other == one for other in found if other[0] == one[0])
            assert (node == one[0]) == is_whole  # other jobs on that node have the same identity


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        (
            "0::/a/b/c",
            {"a/cpu.max": "300 100", "a/b/cpu.max": "max 100", "a/b/c/cpu.max": "5 100"},
            [3, 1],
        ),
        ("0::/a", {"a/cpu.max": "", "other/cpu.max": "1 1"}, []),
        (
            "2:cpuset:/b\n1:cpu,cpuacct:/a\n0::/",
            {"cpu/a": (400, 100), "cpu/b": (1, 1), "cpu": (-1, 100)},
            [4],
        ),
        ("1:cpu:/docker/id/inner", {"cpu": (800, 100), "cpu/inner": (200, 100)}, [8, 2]),
        (None, {"cpu.max": "1 1"}, []),
    ],
)
def test_quotas(tmp_path, groups, files, quotas):
    """A pair stands for the two files of version 1."""
    texts = {} if groups is None else {"proc/self/cgroup": groups}
    for name, content in files.items():
        if isinstance(content, str):
            texts[f"sys/fs/cgroup/{name}"] = content
        else:
            for kind, number in zip(("quota", "period"), content, strict=True):
                texts[f"sys/fs/cgroup/{name}/cpu.cfs_{kind}_us"] = number
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert processors.quotas(str(tmp_path)) == quotas


def with_quota(microseconds):
    """A wrapper that shows a command this quota, in whichever version the kernel has."""
    text = f"""
        mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/cpu || exit
        echo {microseconds} 100000 >/sys/fs/cgroup/cpu.max
        echo {microseconds} >/sys/fs/cgroup/cpu/cpu.cfs_quota_us
        echo 100000 >/sys/fs/cgroup/cpu/cpu.cfs_period_us
        exec "$@"
    """
    return ["unshare", "--mount", "sh", "-c", text, "sh"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_quota_counts_as_the_number_of_cores(isolated):
    script = isolated.script("""
        from mpiaio import MPI
        from mpiaio.futures.spawner import Spawner
        from mpiaio.runtime import process
        universe = MPI.COMM_WORLD.Get_attr(MPI.UNIVERSE_SIZE)
        print(universe, Spawner(None, None).free_slots, process._is_crowded(process.job()))
    """)
    limited = with_quota(50_000)
    assert isolated.run(*limited, "python", script).check().lines == ["1 1 False"]
    assert (
        isolated.run(*limited, "mpiaio-launch", "-n", 2, script).check().lines == ["1 1 True"] * 2
    )


def test_ranks_with_different_quotas_choose_the_same_algorithms(isolated):
    script = isolated.script("""
        import os
        os.cpu_count = lambda: 64  # so that only the quota makes three ranks too many
        import numpy as np
        from mpiaio import MPI
        from mpiaio.collectives.membership import membership_of
        from mpiaio.runtime import process
        world, peers = MPI.COMM_WORLD, process.world_peers()
        for comm in (world, world.Split(key=-world.rank)):
            comm.Allreduce(MPI.IN_PLACE, total := np.ones(1))
            assert total[0] == comm.bcast(3) == 3
        print(*(membership_of(order).schedules.cores for order in (peers, peers[::-1])))
    """)
    programs = ["-n", 1, *with_quota(100_000), "python", script, ":", "-n", 2]
    result = isolated.run("mpiaio-launch", *programs, *with_quota(800_000), "python", script)
    assert result.check().lines == ["1 8"] * 3
