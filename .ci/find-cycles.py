"""Fails if modules import each other in a circle, at their top level or inside functions."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("mpiaio", "mpiaiod", exclude_type_checking_imports=True, cache_dir=None)
imports = {name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules}
# `replace_mpi4py` is the one call of the package itself that reaches into its modules.
imports["mpiaio"].remove("mpiaio.dropin.hook")

found = False
while True:
    try:
        graphlib.TopologicalSorter(imports).prepare()
        break
    except graphlib.CycleError as error:
        cycle, found = error.args[1][::-1], True
        print("Import cycle:", " -> ".join(cycle))
        imports[cycle[0]].remove(cycle[1])
sys.exit(found)
