from typing import Any

# The native ids of the threads that have called libmpi and that Python did not start, by ident.
compiled_threads: dict[int, int]

def is_in_compiled_call() -> bool:
    """Whether this thread has come here through libmpi."""

def has_compiled_callers() -> bool:
    """Whether any thread ever has."""

def serve_compiled_calls(calls: dict[str, Any]) -> int:
    """Take the namespace of the generated module, and return the `HandlerFinder` of call.h."""
