"""The core's engine as Python sees it, and the control thread. Neither belongs to an event loop."""
