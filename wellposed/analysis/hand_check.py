"""Multipliers worked out by hand: which KKT conditions they break, and which slip explains it."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from wellposed._display import some
from wellposed._types import Floats, Mask
from wellposed.analysis.naming import row_labels
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Values
from wellposed.declaration.shapes import flatten
from wellposed.kkt import multipliers
from wellposed.kkt.polish import polish
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.nlp.residuals import Balance, groups
from wellposed.nlp.tolerances import LOCAL
from wellposed.verify.constraint_qualification import activity
from wellposed.verify.finding import Finding
from wellposed.verify.optimality import examine

_DIGITS = 2  # A number counts as rounded only if it is right to this many significant digits.
_SLIPS = {
    "opposite sign": "Opposite sign: {}. Here an inequality's multiplier is never negative, and an "
    "equality's is how much the objective improves as its right side rises. Your book may use the "
    "other convention; model.lagrangian() shows ours.",
    "inactive": "A constraint that is not active has a multiplier of zero: {}.",
    "missing": "No multiplier was given, but one is needed: {}.",
    "wrong value": "The point is right, but a multiplier is not: {}.",
    "rounded": "Right to the digits given, but rounded: {}.",
}


@dataclass(frozen=True)
class HandCheck:
    """What `audit(..., duals=)` found about the given multipliers.

    Attributes:
        correct: Whether they satisfy the KKT conditions with the point, within the tolerance.
        broken: For each broken condition ('feasibility', 'stationarity', 'sign' and
            'complementarity'), the amount by row or by variable, worst first.
        slips: For each kind of slip ('opposite sign', 'inactive', 'missing', 'wrong value' and
            'rounded'), the entries that show it.
        sentences: The same in words.
    """

    correct: bool
    broken: dict[str, dict[str, float]]
    slips: dict[str, list[str]]
    sentences: list[str]

    def __repr__(self) -> str:
        lines = (
            textwrap.fill(s, 96, initial_indent="    ", subsequent_indent="    ")
            for s in self.sentences
        )
        return "\n".join(["  Your multipliers:", *lines])


def _read(declared: Declaration, duals: Values) -> tuple[Floats, Mask]:
    """The given numbers by row and then by variable, and which of them were given."""
    if not isinstance(duals, Mapping):
        raise TypeError(f"duals must be a dict by constraint name, not {type(duals).__name__}.")
    values = np.zeros(declared.rows.size + declared.columns.size)
    given = np.zeros(len(values), bool)
    for name, value in declared.by_name(duals, "A dual").items():
        try:
            part, where = declared.dual_of(name)
        except KeyError as error:
            raise ValueError(*error.args) from None
        values[where] = flatten(value, part.shape, f"The dual of {name!r}", part.axes)
        given[where] = True
    return values, given


def _last_places(values: Floats) -> tuple[Floats, Mask]:
    """The unit of each number's last digit, and whether that digit was written out.

    A zero is as precise as the most precise of the short numbers beside it.
    """
    distinct, inverse = np.unique(values, return_inverse=True)
    decimals = [Decimal(repr(value)).normalize() for value in distinct.tolist()]
    written = np.array([len(decimal.as_tuple().digits) for decimal in decimals])
    first = np.array([decimal.adjusted() for decimal in decimals])
    places = 10.0 ** (first + 1 - np.maximum(written, _DIGITS))
    places[distinct == 0] = places[(distinct != 0) & (written >= _DIGITS)].min(initial=np.inf)
    return np.nan_to_num(places, posinf=0)[inverse], (written >= _DIGITS)[inverse]


def _rounds_to(exact: Floats, given: Floats) -> Mask:
    """Whether each exact number gives the other when it is rounded, or cut off."""
    place, written = _last_places(given)
    short = (exact - given) * np.sign(given)
    return np.asarray(
        (np.abs(exact - given) <= place / 2) | (written & (short > 0) & (short < place))
    )


class _Multipliers:
    """`numbers` are in the user's signs, and `side` turns them into the standard form's."""

    def __init__(
        self, declared: Declaration, found: Finding, duals: Values, tolerance: float
    ) -> None:
        self.declared, self.found, self.at, self.tolerance = declared, found, found.at, tolerance
        at, m = found.at, declared.rows.size
        self.numbers, self.given = _read(declared, duals)
        self.side = np.where(at.equal, 1, at.room()[0])
        # Many books give bounds no multipliers, so those that are left out are filled in.
        self.filled = ~self.given & (np.arange(len(self.given)) >= m)
        needed = multipliers.completed(at, (self.numbers * self.side)[:m], tolerance) * self.side
        self.numbers[self.filled] = np.where(at.equal, needed, np.maximum(needed, 0))[self.filled]
        self.slack = np.where(at.equal, 0, (at.target(self.side) - at.values) * self.side).clip(0)

    def labels(self, rows: np.ndarray) -> list[str]:
        """The rows' names. A variable without bounds goes by its own."""
        names, m = row_labels(self.declared, self.at, rows, self.side), self.declared.rows.size
        free = (rows >= m) & np.isinf(self.slack[rows])
        columns = self.declared.columns
        return [columns.label(r - m) if f else n for r, f, n in zip(rows, free, names, strict=True)]

    def broken(self) -> dict[str, dict[str, float]]:
        at, numbers, tolerance = self.at, self.numbers, self.tolerance
        balance = Balance(at, numbers * self.side, tolerance)
        pressing = np.where(at.equal, numbers, np.abs(numbers)) * self.side
        idle = ~(Balance(at, pressing, tolerance).complementarity <= tolerance) & (numbers != 0)
        negative = (numbers < 0) & ~at.equal & self.matters(numbers)
        found = {}
        for condition, mask, amounts in [
            ("feasibility", self.found.violated, at.violation),
            ("stationarity", ~(balance.dual <= tolerance), balance.imbalance * self.declared.sign),
            ("sign", negative, numbers),
            ("complementarity", idle, numbers * self.slack),
        ]:
            rows = np.flatnonzero(mask)
            rows = rows[np.argsort(-np.abs(amounts[rows]), kind="stable")]
            name = self.declared.columns.labels if condition == "stationarity" else self.labels
            if len(rows):
                found[condition] = dict(zip(name(rows), amounts[rows].tolist(), strict=True))
        return found

    def matters(self, change: Floats) -> Mask:
        """Which of these changes in the multipliers stand out from the forces at work."""
        at = self.at
        forces = groups(at.problem.functions).largest(at.forces(self.found.y) * at.size)
        return np.asarray(np.abs(change) * at.steepness > self.tolerance * forces)

    def nearest(self, numbers: Floats) -> tuple[Finding, Floats] | None:
        """The KKT point that the given one is, or rounds from, and multipliers near these."""
        at, problem = self.at, self.at.problem
        stationary = self.found.residuals.within(self.tolerance)
        if stationary:
            near = activity(self.found, self.tolerance)[1]
        else:
            near = self.slack <= at.change(_last_places(at.x)[0]) + at.rounding
        side = np.where(near, self.side, 0)
        try:
            local = polish(QuadraticModel(at, numbers * side, side), LOCAL)
        except np.linalg.LinAlgError:
            local = None
        if local is not None and stationary:
            if Balance(at, local.y, self.tolerance).worst <= self.tolerance:
                return self.found, local.y * self.side
        elif local is not None:
            x = local.at.x
            if (_rounds_to(x, at.x) | (np.abs(x - at.x) <= self.tolerance * at.size)).all():
                there = examine(problem, x, local.y, self.tolerance)
                if there.residuals.within(self.tolerance):
                    return there, there.y * self.side
        return (self.found, self.found.y * self.side) if stationary else None

    def compared(self, exact: Floats) -> dict[str, Mask]:
        """The kind of slip in each entry that differs."""
        numbers, left = self.numbers, self.matters(self.numbers - exact) & ~self.filled
        away = self.slack > self.at.change(_last_places(self.at.x)[0]) + self.at.rounding
        kinds = {}
        for kind, mask in [
            ("missing", ~self.given),
            ("inactive", away & ~self.matters(exact)),
            ("rounded", _rounds_to(exact, numbers)),
            ("opposite sign", _rounds_to(-exact, numbers) | ~self.matters(numbers + exact)),
            ("wrong value", left),
        ]:
            kinds[kind], left = left & mask, left & ~mask
        return kinds

    def slips(self) -> tuple[dict[str, dict[str, str]], Finding | None]:
        """Each kind of slip's entries with their remarks, and the KKT point if one is near."""
        numbers, equal = self.numbers, self.at.equal
        # Multipliers need not be unique, so the right ones are sought near each convention's.
        readings = np.unique(
            [np.where(equal, s * numbers, np.abs(numbers)) for s in (1, -1)], axis=0
        )
        options = [(*pair, self.compared(pair[1])) for r in readings if (pair := self.nearest(r))]
        if not options:
            rows = np.flatnonzero(self.given & self.matters(numbers) & (self.slack > 0))
            rows = rows[np.isin(self.labels(rows), list(self.broken().get("complementarity", [])))]
            return {"inactive": self._slack_remarks(rows)}, None
        there, exact, kinds = min(
            options, key=lambda o: (o[2]["wrong value"].sum(), o[2]["opposite sign"].sum())
        )
        found = {}
        for kind, mask in kinds.items():
            rows = np.flatnonzero(mask)
            verb = "is" if kind == "rounded" else "should be"
            remarks = [f"{verb} {value + 0.0:.7g}" for value in exact[rows]]
            found[kind] = dict(zip(self.labels(rows), remarks, strict=True))
        found["inactive"] = self._slack_remarks(np.flatnonzero(kinds["inactive"]))
        if there is not self.found:
            x = there.at.x
            columns = np.flatnonzero(np.abs(x - self.at.x) > self.tolerance * self.at.size / 2)
            pairs = zip(self.declared.columns.labels(columns), x[columns], strict=True)
            found["rounded"] = {name: f"is {value:.7g}" for name, value in pairs} | found["rounded"]
        return found, there

    def _slack_remarks(self, rows: np.ndarray) -> dict[str, str]:
        remarks = (f"has slack {s:.3g}" if s < np.inf else "has no bound" for s in self.slack[rows])
        return dict(zip(self.labels(rows), remarks, strict=True))


_BROKEN = {
    "feasibility": ("Feasibility fails: ", "{} is violated by {:.3g}"),
    "stationarity": ("Stationarity fails: ", "∂L/∂{} is {:.3g}"),
    "sign": ("A sign is wrong: ", "the multiplier of {} is {:.3g}"),
    "complementarity": ("Complementarity fails: ", "multiplier × slack of {} is {:.3g}"),
}


@np.errstate(all="ignore")
def check(declared: Declaration, found: Finding, duals: Values, tolerance: float) -> HandCheck:
    """Check multipliers, in the signs of `Solution.dual`, at the point of a finding."""
    if not found.at.finite:
        _read(declared, duals)
        return HandCheck(False, {}, {}, ["They cannot be checked: a derivative is not a number."])
    work = _Multipliers(declared, found, duals, tolerance)
    broken, sentences = work.broken(), []
    for condition, amounts in broken.items():
        opening, form = _BROKEN[condition]
        sentences.append(f"{opening}{some([form.format(*item) for item in amounts.items()])}.")
    slips: dict[str, dict[str, str]] = {}
    if not broken:
        sentences.append("They satisfy the KKT conditions at this point.")
    else:
        slips, there = work.slips()
        slips = {kind: slips[kind] for kind in _SLIPS if slips.get(kind)}
        for kind, entries in slips.items():
            sentences.append(_SLIPS[kind].format(some([" ".join(e) for e in entries.items()])))
        if there is None and list(broken) == ["sign"]:
            sentences.append(
                "That is no matter of convention: the objective improves as the point leaves that "
                "constraint, so try the case in which it is not active."
            )
        elif there is None:
            sentences.append("No multipliers would do: the point is not a KKT point.")
        elif there is not found:
            sentences.append(f"Without the rounding, the point's verdict is {there.verdict}.")
    if len(rows := np.flatnonzero(work.filled & work.matters(work.numbers))):
        pairs = zip(work.labels(rows), work.numbers[rows], strict=True)
        taken = some([f"{value:.6g} for {name}" for name, value in pairs])
        sentences.append(f"Multipliers of bounds that were left out are taken as {taken}.")
    return HandCheck(not broken, broken, {kind: list(v) for kind, v in slips.items()}, sentences)
