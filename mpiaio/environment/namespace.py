"""Making the gathered names the `MPI` namespace's own."""

from typing import Any

from mpiaio._binding import define_public_calls, make_capsules
from mpiaio.errors import MPIError

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE: a compiled class


def publish(namespace: dict[str, Any]) -> None:
    """Adopt the namespace's classes, and give its calls their common entry and exit."""
    MPIError.__name__ = MPIError.__qualname__ = "Exception"
    for value in namespace.values():
        is_mutable_class = isinstance(value, type) and not value.__flags__ & _IMMUTABLE_TYPE
        # Tracebacks show this name, and pickle finds constants such as `MPI.SUM` through it.
        if is_mutable_class and value.__module__.startswith("mpiaio."):
            value.__module__ = namespace["__name__"]
    define_public_calls(namespace)
    namespace["__pyx_capi__"].update(make_capsules(namespace))
