"""Collective operations.

An algorithm writes a rank's steps into a `ScheduleBuilder`, once for each `CollectiveContext` and
kind of call. The result is a `Schedule`, which the context caches. A `ScheduleRun` runs a schedule
on the buffers, or the pickled objects, of one call.
"""
