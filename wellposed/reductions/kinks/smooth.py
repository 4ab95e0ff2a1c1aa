"""A declaration with its kinks rewritten, and the way there and back."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.declaration.declaration import Declaration, join
from wellposed.declaration.parts import Parts
from wellposed.reductions.kinks import editing
from wellposed.reductions.kinks.rewriting import Rewriting
from wellposed.reductions.kinks.sites import Sites
from wellposed.reductions.reformulation import Reformulated, kept


class Smooth(Reformulated):
    """The model in which the `chosen` kinks have become variables."""

    def __init__(self, source: Declaration, p: Floats, chosen: Mask, skips_nan: bool) -> None:
        def build() -> tuple[Rewriting, dict[object, object]]:
            return Rewriting(source, source.built["kinks"], chosen), {}

        self.rewriting, built = kept(source, "rewritings", chosen.tobytes(), build)
        parts = Parts(**self.rewriting.parts(source, p))
        super().__init__(source, parts, partial(self.rewriting.tight, p=p))
        self.skips_nan, self.built, self._p = skips_nan, built, p

    @property
    def of_objective(self) -> Mask:
        return np.append(np.zeros(self.source.rows.size, bool), self.rewriting.of_objective)

    def narrowed(self, holding: Mask) -> Declaration:
        rewriting, m = self.rewriting, self.source.rows.size
        needed = rewriting.row_roots[holding[m : self.rows.size]]
        chosen = rewriting.chosen & np.isin(rewriting.root, needed)
        if (chosen == rewriting.chosen).all():
            return self
        return Smooth(self.source, self._p, chosen, self.skips_nan) if chosen.any() else self.source


def _sites(declared: Declaration) -> Sites | None:
    if "kinks" not in declared.built:
        bodies = [*declared.terms.values(), *(part.body for part in declared.constraints.values())]
        declared.built["kinks"] = Sites(declared) if editing.has_kinks(bodies) else None
    sites: Sites | None = declared.built["kinks"]
    return sites


def smoothed(declared: Declaration, p: Floats) -> Smooth | None:
    """The smooth model at these parameters, or None if no kink is in a convex position."""
    if (sites := _sites(declared)) is None:
        return None
    parts = declared.variables.values()
    chosen, skips_nan = sites.convex(p, join(v.lower for v in parts), join(v.upper for v in parts))
    return Smooth(declared, p, chosen, skips_nan) if chosen.any() else None


def standalone(smooth: Smooth) -> Parts:
    """The parts of a model of its own, which remembers what it stands for."""
    source = smooth.source
    terms = {name: term for name, term in source.terms.items() if name not in source.derivatives}
    plain = replace(Parts(**source.copied()), terms=terms, derivatives={})
    return replace(Parts(**smooth.copied()), rewritten=(plain, smooth.rewriting.chosen))


def is_stale(declared: Declaration, p: Floats) -> bool:
    """Whether other bounds or parameters have moved a kink of `standalone` out of its position."""
    if declared.rewritten is None:
        return False
    parts, chosen = declared.rewritten
    if "source" not in declared.built:
        declared.built["source"] = Sites(Declaration(parts))
    symbols = [v.symbol for v in parts.variables.values()]
    symbols += [q.symbol for q in parts.parameters.values()]
    if not all(map(declared.symbol_part, symbols)):
        return False  # It has been made into another model.
    own = [declared.variables[name] for name in parts.variables]
    values = join(p[declared.inputs.slices[name]] for name in parts.parameters)
    bounds = join(part.lower for part in own), join(part.upper for part in own)
    return bool((chosen & ~declared.built["source"].convex(values, *bounds)[0]).any())
