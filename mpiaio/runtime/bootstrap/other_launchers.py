"""Recognising a process that another launcher has started as one of several.

If it cannot join the others, it must stop: each of them would take itself for the whole job.
"""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from mpiaiod.context import CLAIMED_VARIABLE
from mpiaiod.wire import Refusal

_OURS = "use `mpiaio-launch -n N {}`"
_KEEP_PMIX = f"let it inherit the launcher's PMIX_ variables, or {_OURS}"


class ForeignLauncher(NamedTuple):
    """The variables that a launcher sets in each of its processes."""

    name: str
    rank: str  # if it is set but is no number, the rank is unknown
    size: str = ""
    launch: tuple[str, ...] = ()  # these tell one launch from another
    advice: str = _OURS


_PMIX = ForeignLauncher("a PMIx launcher", "PMIX_RANK", "", ("PMIX_NAMESPACE",), _KEEP_PMIX)
# The generic interfaces come after the launchers that offer them, which have better names.
_LAUNCHERS = (
    ForeignLauncher(
        "Open MPI's launcher",
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        ("PMIX_NAMESPACE",),
        _KEEP_PMIX,
    ),
    ForeignLauncher(
        "jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", ("PMIX_NAMESPACE",), _KEEP_PMIX
    ),
    ForeignLauncher("MVAPICH's launcher", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ForeignLauncher("MVAPICH's launcher", "MVP_COMM_WORLD_RANK", "MVP_COMM_WORLD_SIZE"),
    ForeignLauncher("mpirun_rsh", "MPIRUN_RANK", "MPIRUN_NPROCS"),
    ForeignLauncher(
        "Flux without PMI",
        "FLUX_TASK_RANK",
        "FLUX_JOB_SIZE",
        ("FLUX_JOB_ID",),
        "use `flux run -o pmi=simple {}`",
    ),
    ForeignLauncher("PALS", "PALS_RANKID", "", ("PALS_APID",), "use `mpiexec --pmi=pmix {}`"),
    ForeignLauncher("aprun", "ALPS_APP_PE", launch=("ALPS_APP_ID",)),
    ForeignLauncher("IBM's poe", "MP_CHILD"),
    ForeignLauncher(
        "mpiexec -pmi-port", "PMI_PORT", "", ("PMI_ID",), f"leave out -pmi-port, or {_OURS}"
    ),
    ForeignLauncher(
        "a PMI launcher",
        "PMI_RANK",
        "PMI_SIZE",
        ("PMI_JOBID",),
        f"let it inherit the descriptor PMI_FD, or {_OURS}",
    ),
    _PMIX,
)
_SLURM = ForeignLauncher(
    "srun",
    "SLURM_PROCID",
    "SLURM_STEP_NUM_TASKS",
    ("SLURM_JOB_ID", "SLURM_STEP_ID"),
    "use `srun --mpi=pmi2 {}`, or --mpi=pmix",
)


def _settings(launcher: ForeignLauncher, environment: Mapping[str, str]) -> set[str]:
    names = launcher.rank, launcher.size, *launcher.launch
    return {f"{name}={environment[name]}" for name in names if name in environment}


def _number(variable: str) -> int | None:
    value = os.environ.get(variable, "").strip()
    return int(value) if value.isdecimal() else None


def mark_as_claimed() -> None:
    """This process is a rank. Its children inherit the variables, which are not meant for them."""
    settings = (
        each for launcher in (*_LAUNCHERS, _SLURM) for each in _settings(launcher, os.environ)
    )
    os.environ[CLAIMED_VARIABLE] = " ".join(sorted(set(settings)))


def _is_claimed(launcher: ForeignLauncher) -> bool:
    claimed = f" {os.environ.get(CLAIMED_VARIABLE, '')} "
    return all(f" {each} " in claimed for each in _settings(launcher, os.environ))


def _is_one_of_several(launcher: ForeignLauncher) -> bool:
    return bool(_number(launcher.rank)) or (_number(launcher.size) or 0) > 1


def _culprits() -> list[ForeignLauncher]:
    """The launchers that call this process one of several. The first has the best advice."""
    present = [
        launcher
        for launcher in (*_LAUNCHERS, _SLURM)
        if (launcher.rank in os.environ or launcher.size in os.environ)
        and not _is_claimed(launcher)
    ]
    others = [launcher for launcher in present if launcher is not _SLURM]
    sized = any(_number(launcher.size) for launcher in others)
    # Inside another launcher's job, Slurm's variables count that launcher's own daemons.
    counting = others if sized else [*(each for each in present if each is _SLURM), *others]
    if several := list(filter(_is_one_of_several, counting)):
        return several
    # Rank 0 of an unknown number. A batch script has Slurm's rank 0 too, so that does not count.
    return [] if any(_number(launcher.size) for launcher in counting) else others


def _descends_from_a_rank() -> bool:
    """Whether an ancestor was started with the same variables, and has loaded `MPI`.

    A child that was given an earlier copy of the environment lacks the mark of `mark_as_claimed`.
    """
    wanted = {
        os.fsencode(each) for one in (*_LAUNCHERS, _SLURM) for each in _settings(one, os.environ)
    }
    pid = os.getppid()
    try:
        while wanted <= set(_read(pid, "environ").split(b"\0")):
            if b"/mpiaio/_binding." in _read(pid, "maps"):
                return True
            pid = int(_read(pid, "stat").rpartition(b")")[2].split()[1])
    except OSError:  # it has gone, or belongs to someone else
        pass
    return False


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()


def offers_pmix() -> bool:
    """Whether the environment names a PMIx server, and a rank there that is this process's."""
    if not ("PMIX_NAMESPACE" in os.environ and "PMIX_RANK" in os.environ):
        return False
    # Where PMIx is Slurm's default, the shell of `srun --pty bash` has it too. If the programs
    # that it runs joined, the first to fail would end the shell's step.
    is_slurms = os.environ["PMIX_NAMESPACE"].startswith("slurm.")
    if is_slurms and _number(_SLURM.size) == 1:
        return False
    has_server = any(name.startswith("PMIX_SERVER_URI") for name in os.environ)
    return has_server and not _is_claimed(_PMIX) and not _descends_from_a_rank()


def refuse_if_one_of_several(cause: str | None = None) -> None:
    """`cause` is why an attempt to join has failed, if there was one."""
    if os.environ.get("MPIAIO_SINGLETON") == "1":
        return
    if not (culprits := _culprits()) or _descends_from_a_rank():
        return
    import shlex

    advice = cause or culprits[0].advice.format(shlex.join(sys.orig_argv))
    raise Refusal(
        f"mpiaio cannot join the processes that {culprits[0].name} started: {advice}. "
        "To run each as a world of one on purpose, set MPIAIO_SINGLETON=1"
    )
