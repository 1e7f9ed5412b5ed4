"""The engine, in C: see core.h. `api.pxd` declares it for the binding."""
