"""What holds for every job of one launch."""

from collections.abc import Mapping
from typing import NamedTuple

from mpiaiod.launch.allocation import Allocation
from mpiaiod.launch.hosts import Hosts
from mpiaiod.wire import Refusal

GRACE_SECONDS = 30.0
FAILURE_POLICIES = ("abort", "continue")
POLICY_VARIABLE = "MPIAIO_ON_FAILURE"


class Settings(NamedTuple):
    exports: dict[str, str]
    allocation: Allocation | None
    hosts: Hosts  # that were named or allocated, if any were
    universe_size: int
    universe_is_stated: bool = False  # by a flag or by hosts; otherwise it is the number of cores
    rsh: list[str] | None = None
    binding: str = "none"
    passes: str = ""  # as in AppContext
    tag_output: bool = False
    grace: float = GRACE_SECONDS  # from a SIGTERM until the ranks are killed
    continues: bool = False  # a job outlives the death of a rank


def configured_policy(environment: Mapping[str, str]) -> str:
    """What follows a rank's death, unless a flag or an Info key says."""
    policy = environment.get(POLICY_VARIABLE) or "abort"
    if policy not in FAILURE_POLICIES:
        raise Refusal(f"{POLICY_VARIABLE} is {policy!r}; it must be abort or continue")
    return policy
