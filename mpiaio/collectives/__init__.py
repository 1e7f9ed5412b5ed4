"""Collective operations.

An algorithm writes a rank's steps into a `Plan`, once for each team and kind of call. A
`Schedule` runs a plan on the buffers, or the pickled objects, of one call.
"""
