"""A Slurm allocation: its nodes and tasks, and the step that runs our relay on each node."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from mpiaiod.launch import hosts
from mpiaiod.launch.allocation import Allocation
from mpiaiod.launch.hosts import Slots
from mpiaiod.launch.placement import place_ranks
from mpiaiod.launch.routes import BATCH_SECONDS, Route, relay_command
from mpiaiod.wire import Refusal

_ABOUT_GRES = re.compile(r"S(LURM|RUN)_\w*(GPU|GRES|TRES)")
# srun takes these as options. They describe the job's tasks or an outer step, or redirect streams,
# whereas our step is one task that has the whole of its node's share, and our link for its streams.
_NOT_FOR_SRUN = re.compile(
    r"S(LURM|RUN)_(\w*(GPU|GRES|TRES)|N(TASKS|PROCS)|CPUS_PER_TASK|CPU_BIND|MEM_(PER|BIND)|HINT"
    r"|DIST|HOSTFILE|ARBITRARY|EXACT|EXCLUSIVE|LABELIO|STD(IN|OUT|ERR)MODE|INPUT|OUTPUT|ERROR|PTY)"
)


def expand_nodelist(text: str) -> list[str]:
    """Read `a[01-03,7],rack[1-2]n[1-4]`."""

    def numbers(ranges: str) -> Iterable[str]:
        for item in ranges.split(","):
            low, _, high = item.partition("-")
            yield from (str(n).zfill(len(low)) for n in range(int(low), int(high or low) + 1))

    names = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        pieces = re.split(r"\[([^\]]*)\]", pattern)
        try:
            choices = [list(numbers(piece)) if i % 2 else [piece] for i, piece in enumerate(pieces)]
        except ValueError:
            raise Refusal(f"Slurm's {text[:200]!r} is not a list of nodes") from None
        names += ["".join(choice) for choice in itertools.product(*choices)]
    return names


def parse_gres(text: str) -> Counter[str]:
    """Read `gpu:a100:2(IDX:0-1),nic(CNT:1)`. Types are added up, since a step need name none."""
    counts: Counter[str] = Counter()
    for item in re.sub(r"\([^)]*\)", "", re.sub(r"(?<!:\d)\(CNT:(\w+)\)", r":\1", text)).split(","):
        if match := re.fullmatch(r"([^:]+):(?:.*:)?(\d+)([KMGT]?)", item):
            counts[match[1]] += int(match[2]) << 10 * ("", "K", "M", "G", "T").index(match[3])
    return +counts


class Slurm(Allocation):
    includes_home = True  # ranks belong in a step, which has the job's resources

    @cached_property
    def _nodes(self) -> dict[str, None]:
        return dict.fromkeys(expand_nodelist(self.environment["SLURM_JOB_NODELIST"]))

    def find(self, name: str) -> str | None:
        return name if name in self._nodes else None

    def _for_each_node(self, text: str) -> Slots:
        """Read `4(x3),2`."""
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
        counts = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
        return dict(zip(self._nodes, itertools.chain(counts, itertools.repeat(1)), strict=False))

    def slots(self) -> Slots:
        """The tasks that each node was given."""
        cpus = self.environment.get("SLURM_JOB_CPUS_PER_NODE", "")
        if "SLURM_STEP_ID" not in self.environment:
            return self._for_each_node(self.environment.get("SLURM_TASKS_PER_NODE") or cpus)
        # A step has put its own tasks in the job's variables. Deal the job's out, as Slurm does.
        width = self._number("CPUs/Task") or 1
        room = {name: max(count // width, 1) for name, count in self._for_each_node(cpus).items()}
        tasks: Counter[str] = Counter()
        count = min(self._number("NumTasks") or sum(room.values()), hosts.MAX_RANKS)
        place_ranks(hosts.with_slots(room), count, tasks, by_node=True)
        return dict(tasks)

    def route(self, name: str) -> Route:
        step = [
            "--nodes=1",
            "--ntasks=1",
            "--ntasks-per-node=1",
            f"--nodelist={name}",
            "--mpi=none",
        ]
        resources = ["--overlap", "--whole", "--cpu-bind=none", *self._gres_options(name)]
        streams = ["--export=ALL", "--quiet", "--job-name=mpiaiod"]
        command = ["srun", *step, *resources, *streams, *relay_command(), "--step"]
        kept = {key: text for key, text in self.environment.items() if not _NOT_FOR_SRUN.match(key)}
        return Route(command, BATCH_SECONDS, kept)

    @cached_property
    def _record(self) -> str:
        """What the controller knows of the job."""
        import subprocess

        job = self.environment["SLURM_JOB_ID"]
        command = ["scontrol", "--details", "show", "job", job]
        try:
            answer = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self.environment,
                errors="replace",
                timeout=BATCH_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Refusal(f"cannot ask scontrol about job {job}: {error}") from None
        # The id of an array, or of a heterogeneous job, brings the records of all its parts.
        for record in re.split(r"(?m)^(?=JobId=)", answer.stdout):
            if record.startswith(f"JobId={job} "):
                return record
        cause = " ".join((answer.stderr or answer.stdout).split())[-200:]
        raise Refusal(f"scontrol does not know job {job}: {cause}")

    def _number(self, field: str) -> int | None:
        match = re.search(rf"(?m)^ +NumNodes=.* {field}=(\d+)", self._record)
        return int(match[1]) if match else None

    @cached_property
    def _gres(self) -> dict[str, Counter[str]]:
        lines = re.findall(r"(?m)^ +Nodes=(\S+) CPU_IDs=.* GRES=(\S*)", self._record)
        return {name: parse_gres(gres) for nodes, gres in lines for name in expand_nodelist(nodes)}

    def _gres_options(self, name: str) -> list[str]:
        """A step asks for what its job did, unless it says otherwise. That is right for GPUs by the
        node, but would be all of the job's GPUs on one node, or only those of one task.
        """
        if not any(map(_ABOUT_GRES.match, self.environment)):
            return []
        if not re.search(r"(?m)^ +TresPer(Job|Task|Socket)=\S*gpu", self._record):
            return []
        gres = self._gres.get(name, Counter())
        others = ",".join(f"{kind}:{count}" for kind, count in gres.items() if kind != "gpu")
        # As --gres, typed GPUs are refused to a step whose job has asked for them by the task.
        return [f"--gpus={gres['gpu']}", *([f"--gres={others}"] if others else [])]
