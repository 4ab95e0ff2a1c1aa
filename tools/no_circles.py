"""A contract for import-linter: no files import each other in a circle.

Its own `acyclic_siblings` takes a package as one unit, and so would forbid a file from both using a
subpackage and being used by it.
"""

import graphlib

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        importers = {m: graph.find_modules_that_directly_import(m) for m in sorted(graph.modules)}
        try:
            graphlib.TopologicalSorter(importers).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error(" imports\n".join(check.metadata["circle"]))
