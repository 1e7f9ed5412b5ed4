"""The persistent form of a collective."""

from __future__ import annotations

from functools import partial

from mpiaio.collectives.reduce_scatter import Uncounted
from mpiaio.collectives.schedule import Schedule
from mpiaio.collectives.team import Team
from mpiaio.objects.info import Info, hints_of
from mpiaio.requests.persistent import Prequest, prequest_of


def persistent(team: Team, call: Schedule[None] | Uncounted, info: Info) -> Prequest[None]:
    """Each request has its own team, so ranks may start their requests in different orders."""
    hints_of(info)  # none applies, but the argument is checked
    return prequest_of(partial(call.repeat, team.fork()))
