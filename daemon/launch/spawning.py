"""Starting a job for a rank that calls Spawn."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from mpiaiod.launch import hosts
from mpiaiod.launch import placement as placements
from mpiaiod.launch.job import AppContext, JobFailure, SupervisedJob
from mpiaiod.launch.node import Node
from mpiaiod.launch.placement import Placement
from mpiaiod.launch.settings import Settings
from mpiaiod.wire import Message, Refusal

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher


def _program(
    settings: Settings, origin: Node, request: Message, wanted: Message, used: Counter[str]
) -> AppContext:
    context = request["context"].copy()
    context["directory"] = wanted["directory"]
    placement: Placement = wanted["placement"]
    slots = placements.place_ranks(
        placements.hosts_of(placement, hosts.with_slots({origin.name: 1})),
        wanted["count"],
        used,
        placement.get("by_node", False),
        placements.binding_of(placement, settings.binding),
    )
    # With "none", the parent's own environment has been cut down already.
    passes = "all" if settings.passes == "all" else ""
    exports, search = wanted["exports"], wanted["search"]
    return AppContext(wanted["command"], slots, context, origin, exports, search, passes)


def _explain(job: SupervisedJob, failure: JobFailure) -> str:
    """The parent acknowledges the failure by the job's id, which it finds in this text."""
    text = failure.text if job.id in failure.text else f"spawned job {job.id}: {failure.text}"
    tail = failure.rank.error_tail.decode(errors="replace").strip() if failure.rank else ""
    return f"{text}; its last error output was:\n{tail}" if tail else text


def spawn(launcher: Launcher, origin: Node, request: Message) -> None:
    """Answer once all children have joined, or once none of them is left."""
    if (count := sum(wanted["count"] for wanted in request["programs"])) > hosts.MAX_RANKS:
        raise Refusal(f"{count} processes are over the limit of {hosts.MAX_RANKS}")
    parent = launcher.jobs.get(request["job"])
    if parent and parent.failure:
        raise Refusal("the spawning job is ending")
    used: Counter[str] = Counter()
    programs = [
        _program(launcher.settings, origin, request, wanted, used) for wanted in request["programs"]
    ]
    job = SupervisedJob(launcher, programs, request["job"])
    job.parent_data = request["parent_data"]
    if request["continues"] is not None:
        job.continues = request["continues"]
    job.gets_signals = request["forwards_signals"]
    launcher.spawned.add(job, request)

    def too_late() -> None:
        # Every rank may have sent its card: a job that failed meanwhile never counts as joined.
        if late := next((rank for rank in job.ranks if rank.card is None), None):
            job.fail(
                JobFailure(1, f"{late} did not start MPI within {request['timeout']:g} s", late)
            )

    def joined() -> None:
        timer.cancel()
        origin.link.reply(
            request,
            job=job.id,
            secret=job.secret,
            cards=[rank.card for rank in job.ranks],
            nodes=[rank.node.identity for rank in job.ranks],
            pids=[rank.pid for rank in job.ranks],
            hosts=[rank.node.name for rank in job.ranks],
        )

    def over() -> bool:
        timer.cancel()
        if job.joined or job.failure is None:
            return False
        origin.link.reply(request, error=_explain(job, job.failure))
        return True

    timer = launcher.reactor.call_later(request["timeout"], too_late)
    job.on_joined, job.on_over = joined, over
    try:
        launcher.submit(job)
    except Refusal as refusal:  # each program has its own environment, so the order can be too long
        job.fail(JobFailure(1, str(refusal)))
