"""A Python built against an old C library, as conda-forge's is, lacks some of `os`."""

import pytest

OLD_LIBC = """
    import os

    def posix_spawn(*args, setsid=False, spawn=os.posix_spawn, **options):
        if setsid:
            raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
        return spawn(*args, **options)

    os.posix_spawn = posix_spawn
    for name in ("memfd_create", "pidfd_open"):
        vars(os).pop(name, None)
"""

PROGRAM = """
    import os, sys
    from mpiaio import MPI

    assert not hasattr(os, "memfd_create")
    other = MPI.Comm.Get_parent() or MPI.COMM_SELF.Spawn(sys.executable, [__file__])
    both = other.Merge()
    MPI.Win.Allocate(8, comm=both).Free()
    total = both.allreduce(1)
    if both.rank == 0:
        print(total, flush=True)
    both.Disconnect()
    other.Disconnect()
"""


@pytest.mark.parametrize("ranks", [1, None], ids=["launched", "plain"])
def test_jobs_run_without_the_newer_calls(launch, script, tmp_path, ranks):
    script(OLD_LIBC, "sitecustomize.py")
    assert launch(PROGRAM, ranks, env={"PYTHONPATH": str(tmp_path)}).check().lines == ["2"]
