import asyncio

from mpiaio.requests.ticket import Ticket

def loop_of(ticket: Ticket) -> asyncio.AbstractEventLoop:
    """The loop for which this thread is using a request, whether or not that loop runs."""

def forget_named_loop(ticket: Ticket) -> None:
    """`run_until_complete` has removed its callback, so the request may go to another loop."""
