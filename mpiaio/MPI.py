"""MPI, with the names of `mpi4py.MPI`. Importing it joins the job: see `mpiaio.rc`."""

# ruff: noqa: F403

import gc as _gc

_collecting = _gc.isenabled()
_gc.disable()  # a fifth of the import's time would go on looking for garbage among new classes
try:
    from mpiaio.comm.api import *
    from mpiaio.comm.dynamic.api import *
    from mpiaio.datatypes.api import *
    from mpiaio.diagnosis import startup as _diagnosis
    from mpiaio.dropin.api import *
    from mpiaio.environment import lifecycle as _lifecycle
    from mpiaio.environment import namespace as _namespace
    from mpiaio.environment import wiring as _wiring
    from mpiaio.environment.api import *
    from mpiaio.file.api import *
    from mpiaio.objects.api import *
    from mpiaio.requests.api import *
    from mpiaio.rma.api import *
finally:
    if not _gc.get_freeze_count():  # count them all as old, or the next collection would look
        _gc.freeze()
        _gc.unfreeze()
    if _collecting:
        _gc.enable()

_wiring.fill_callbacks()
_namespace.publish(globals())
_diagnosis.prepare()
_lifecycle.start_as_configured()
_diagnosis.install_named_wrappers()
