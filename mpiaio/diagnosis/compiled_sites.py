"""Places in C and Fortran code."""

import functools
import os
import subprocess
from contextlib import suppress

from mpiaio._binding import locate_code
from mpiaio.diagnosis.sites import Site

_LOOK_UP_SECONDS = 2


class CompiledSite(Site):
    """A program or a library, and an address in it, which takes the place of the line."""

    @staticmethod
    @functools.lru_cache(4096)
    def of(return_address: int) -> "CompiledSite":
        file, address = locate_code(return_address - 1)  # which lies within the call
        return CompiledSite(file or os.path.realpath("/proc/self/exe"), address)

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}+{self.line:#x}"

    def in_source(self) -> Site:
        return _line_of(self)


@functools.lru_cache(256)
def _line_of(site: CompiledSite) -> Site:
    """It takes binutils, code that was compiled with -g, and too long to do for each call."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        command = ["addr2line", "-e", site.file, f"{site.line:#x}"]
        found = subprocess.run(command, capture_output=True, timeout=_LOOK_UP_SECONDS).stdout
        file, _, line = os.fsdecode(found).partition(" (discriminator")[0].rpartition(":")
        if int(line):
            return Site(file, int(line))
    return site
