"""Finding the batch system's job that we are in, and the allocations of PBS, LSF and SGE."""

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

from mpiaiod.launch import hosts
from mpiaiod.launch.allocation import Allocation
from mpiaiod.launch.hosts import Host, Slots
from mpiaiod.launch.routes import BATCH_SECONDS, SSH, SSH_SECONDS, Route, relay_command
from mpiaiod.wire import Refusal

_Entries = list[tuple[str, Host]]


def _short(name: str) -> str:
    """Node files often have a host's domain, which its own name and its users leave out."""
    return name.lower() if re.fullmatch(r"[\d.]+", name) else name.lower().partition(".")[0]


def _entry(name: str, slots: str = "1") -> tuple[str, Host]:
    return hosts.parse_host(f"{name} slots={slots}")


class _ListedAllocation(Allocation):
    """Of a system that lists its hosts in a variable, or in the file that a variable names."""

    variables: tuple[str, ...]  # the first that is set counts

    @abstractmethod
    def _entries(self, variable: str) -> _Entries: ...

    @cached_property
    def _slots(self) -> Slots:
        variable = next(filter(self.environment.get, self.variables))
        try:
            if not (listed := hosts.add_up(self._entries(variable))):
                raise Refusal(f"{self.environment[variable][:200]!r} names no host")
        except Refusal as refusal:
            raise Refusal(f"{variable}: {refusal}") from None
        return hosts.slots_of(listed)

    @cached_property
    def _by_short_name(self) -> dict[str, str]:
        return {_short(name): name for name in self._slots}

    def slots(self) -> Slots:
        return self._slots

    def find(self, name: str) -> str | None:
        try:
            return name if name in self._slots else self._by_short_name.get(name.lower())
        except Refusal:  # whoever names a host does not depend on the list, and ssh reaches it
            return None

    def _read(self, variable: str, parse: Callable[[str], tuple[str, Host]]) -> _Entries:
        path = self.environment[variable]
        return hosts.parse_lines(hosts.read_text(path, "the node file"), path, parse)

    def _program(self, name: str, directory: str) -> str | None:
        """The system's program, which a job need not have on its PATH."""
        import shutil

        path = [*os.get_exec_path(self.environment), directory]
        return shutil.which(name, path=os.pathsep.join(path))

    def _through(self, program: str | None, options: list[str], name: str) -> Route:
        """Through a program that is called as ssh is, or through ssh if it is not installed."""
        if program is None:
            return self._through_ssh(name, [])
        # The job may have the SSH_CONNECTION of the login that submitted it, which the relay would
        # take for its own connection to the launcher.
        command = ["env", "-u", "SSH_CONNECTION", *relay_command("LD_LIBRARY_PATH")]
        return Route([program, *options, name, shlex.join(command)], BATCH_SECONDS)

    def _through_ssh(self, name: str, prefix: list[str]) -> Route:
        command = [*prefix, *relay_command("LD_LIBRARY_PATH")]  # as a module's Python needs it
        return Route([*SSH, name, shlex.join(command)], SSH_SECONDS)


class Pbs(_ListedAllocation):
    """OpenPBS, PBS Professional and Torque. The node file has a line for each slot."""

    variables = ("PBS_NODEFILE",)

    def _entries(self, variable: str) -> _Entries:
        return self._read(variable, hosts.parse_host)

    def route(self, name: str) -> Route:
        # pbs_tmrsh cannot carry the link: its task gets no input, and writes to the job's files.
        attach = self._program("pbs_attach", f"{self.environment.get('PBS_EXEC', '/opt/pbs')}/bin")
        job = self.environment.get("PBS_JOBID")
        return self._through_ssh(name, [attach, "-j", job] if attach and job else [])


class Lsf(_ListedAllocation):
    """LSB_MCPU_HOSTS is `a 4 b 2`. The other two repeat a host for each slot."""

    variables = ("LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS")

    def _entries(self, variable: str) -> _Entries:
        if variable == "LSB_DJOB_HOSTFILE":
            return self._read(variable, hosts.parse_host)
        words = self.environment[variable].split()
        if variable == "LSB_HOSTS":
            return list(map(_entry, words))
        if len(words) % 2:
            raise Refusal(
                f"{self.environment[variable][:200]!r} is not pairs of a host and a count"
            )
        return list(map(_entry, words[::2], words[1::2]))

    def route(self, name: str) -> Route:
        blaunch = self._program("blaunch", self.environment.get("LSF_BINDIR", "/"))
        return self._through(blaunch, [], name)


class GridEngine(_ListedAllocation):
    """A line has a host, its slots, a queue and a binding. A host has a line for each queue."""

    variables = ("PE_HOSTFILE",)

    def _entries(self, variable: str) -> _Entries:
        return self._read(variable, lambda line: _entry(*line.split()[:2]))

    def route(self, name: str) -> Route:
        root, arch = (self.environment.get(key, "") for key in ("SGE_ROOT", "ARC"))
        return self._through(self._program("qrsh", f"{root}/bin/{arch}"), ["-inherit", "-V"], name)


def find_allocation(environment: Mapping[str, str] = os.environ) -> Allocation | None:
    """Slurm comes first, since its wrappers for other systems set their variables too."""
    if environment.get("SLURM_JOB_NODELIST") and "SLURM_JOB_ID" in environment:
        from mpiaiod.launch.slurm import Slurm

        return Slurm(environment)
    for system in (Pbs, Lsf, GridEngine):
        if any(map(environment.get, system.variables)):
            return system(environment)
    return None
