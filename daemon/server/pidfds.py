"""Watching the end of a process or a thread that is not the daemon's child."""

import contextlib
import fcntl
import os
import struct

_SYS_PIDFD_OPEN = 434  # on x86-64 and Arm alike

THREAD = os.O_EXCL  # PIDFD_THREAD, since Linux 6.9

# From <linux/pidfd.h>, since Linux 6.15.
_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 1 << 3
_PIDFD_INFO = struct.Struct("Q52xi")  # the mask, and the wait status


def open_pidfd(pid: int, flags: int = 0) -> int | None:
    """None if it is gone, or before Linux 5.3. conda-forge's Python has no `os.pidfd_open`."""
    if hasattr(os, "pidfd_open"):
        with contextlib.suppress(OSError):
            return os.pidfd_open(pid, flags)
        return None
    import ctypes  # which some other builds lack

    pidfd = int(ctypes.CDLL(None).syscall(_SYS_PIDFD_OPEN, pid, flags))
    return pidfd if pidfd >= 0 else None


def wait_status(pid: int, pidfd: int) -> int:
    """The status of an ended process that is not our child. 0 if the kernel no longer has it."""
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as zombie:
        return int(zombie.read().split()[-1])
    with contextlib.suppress(OSError):
        info = fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
        return int(_PIDFD_INFO.unpack(info)[1])
    return 0
