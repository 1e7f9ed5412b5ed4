"""What holds for every job of one launch."""

import os
from importlib.util import find_spec
from typing import NamedTuple

from mpiaiod.launch.hosts import Slots

GRACE_SECONDS = 30.0


class Settings(NamedTuple):
    exports: dict[str, str]
    allocation: Slots  # the nodes that srun reaches
    universe_size: int
    universe_is_stated: bool = False  # by a flag or by hosts; otherwise it is the number of cores
    rsh: list[str] | None = None
    bind_to_core: bool = False
    tag_output: bool = False
    grace: float = GRACE_SECONDS  # from a SIGTERM until the ranks are killed


def start_up_hook() -> str | None:
    """The directory whose sitecustomize installs the drop-in."""
    spec = find_spec("mpiaio")
    if spec is None or not spec.submodule_search_locations:
        return None
    return os.path.join(spec.submodule_search_locations[0], "dropin", "site")
