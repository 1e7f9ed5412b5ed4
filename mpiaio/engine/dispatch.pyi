def event_descriptor() -> int:
    """An eventfd that tells the control thread to call `dispatch_events`."""

def dispatch_events() -> None: ...
def set_control_thread(running: bool) -> None:
    """The calling thread begins, or ceases, to take the steps that the main thread must not."""
