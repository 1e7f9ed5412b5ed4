"""Context ids, which every member of a group works out alone, from what all of them know."""

import itertools

from mpiaio._binding import derive_id

__all__ = ["derive_id", "next_serial"]

# A number that this process never gives out again. Ranks that exchange messages to make a context
# send these along, and derive its id from the first rank's.
next_serial = itertools.count().__next__
