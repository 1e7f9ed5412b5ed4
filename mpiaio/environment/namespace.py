"""Making the gathered names the `MPI` namespace's own."""

from typing import Any

from mpiaio.errors import MPIError
from mpiaio.objects import interception


def publish(namespace: dict[str, Any]) -> None:
    """Adopt the namespace's classes, and open its calls to wrappers. It can be called again."""
    MPIError.__name__ = MPIError.__qualname__ = "Exception"
    for value in namespace.values():
        # Tracebacks show this name, and pickle finds constants such as `MPI.SUM` through it.
        if interception.is_mutable_class(value) and value.__module__.startswith("mpiaio."):
            value.__module__ = namespace["__name__"]
    interception.register(namespace)
