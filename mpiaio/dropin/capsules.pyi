from typing import Any

def make_capsules(classes: dict[str, Any]) -> dict[str, object]:
    """mpi4py's `__pyx_capi__`, given the public classes by name. Call it once."""
