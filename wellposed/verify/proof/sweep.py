"""A model's values and derivatives over a box, by the chain rule in ball arithmetic.

CasADi's own derivatives are of no use here, since it rounds constants as it combines them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, product
from operator import mul

import numpy as np
from flint import arb, arb_mat

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.expressions.operations import Operation
from wellposed.expressions.operations.ball_forms import Jet
from wellposed.expressions.tape import CONSTANT, INPUT, SUM, Tape
from wellposed.verify.proof.balls import NAN, ONE, ZERO, apply
from wellposed.verify.proof.failure import OBJECTIVE, Cause, NoProof

# The most operands in a model's graph, and the most products spent on its second derivatives.
MAX_OPERANDS = 2_000_000
MAX_PRODUCTS = 20_000_000
# A product in one of Arb's matrix multiplications costs this share of one made from Python.
_MATRIX_COST = 0.02
# Outer products of long gradients are multiplied as matrices, this many at a time.
_STACK = 500

Vector = dict[int, arb]
Matrix = dict[tuple[int, int], arb]


class Program:
    """A tape at given parameters. Its outputs are the objective, then each row."""

    def __init__(self, tape: Tape, p: Floats) -> None:
        if len(tape.operands) > MAX_OPERANDS:
            raise NoProof(Cause.TOO_LONG)
        self.tape, self.p, self.n = tape, p, tape.inputs - len(p)
        self.outputs: list[int] = tape.outputs.tolist()
        numbers = tape.values.copy()
        numbers[: self.n], numbers[self.n : tape.inputs] = 0, p
        self.values: list[arb] = [NAN] * len(tape)
        leaves = (tape.ops == CONSTANT) | (tape.ops == INPUT)
        for entry in np.flatnonzero(leaves & np.isfinite(numbers)).tolist():
            self.values[entry] = arb(float(numbers[entry]))
        self.not_finite: list[int] = np.flatnonzero(leaves & ~np.isfinite(numbers)).tolist()
        self.steps = [
            (entry, op, operands, list(map(arb, weights)) if op.number == SUM else [])
            for entry, op, operands, weights in tape
        ]


class Sweep:
    """Every entry over a box of x. Variables that are not `moving` count as constants.

    Raises `NoProof` unless each output is smooth around the whole box.
    """

    def __init__(self, program: Program, x: Sequence[arb], moving: Sequence[bool]) -> None:
        self._program = program
        self._values = values = [*x, *program.values[program.n :]]
        self._moving = moves = [*moving, *[False] * (len(values) - len(moving))]
        # For each moving entry: its moving operands, its slope in each, and its curvature if any.
        self._links: list[tuple[int, list[int], list[arb], Jet | None]] = []
        faults = dict.fromkeys(program.not_finite, (Cause.EDGE, "an operation"))
        for count, (entry, op, operands, weights) in enumerate(program.steps):
            if not count % 1024:
                checkpoint()
            try:
                if faults and (broken := [k for k in operands if k in faults]):
                    # A branch that is not taken may be anything.
                    if op.selects and operands[0] not in faults:
                        self._scalar(entry, op, operands[0], operands[0])
                    if not values[entry].is_zero():
                        faults[entry] = faults[broken[0]]
                elif op.number == SUM:
                    self._sum(entry, operands, weights)
                else:
                    self._scalar(entry, op, operands[0], operands[-1])
            except NoProof as fault:
                faults[entry] = fault.cause, op.description
        for row, entry in enumerate(program.outputs, OBJECTIVE):
            if entry in faults:
                raise NoProof(faults[entry][0], [row], faults[entry][1])
        self.objective, *self.rows = (values[entry] for entry in program.outputs)
        self.varies: list[bool] = [moves[entry] for entry in program.outputs[1:]]

    def _sum(self, entry: int, operands: list[int], weights: list[arb]) -> None:
        terms = map(mul, weights, map(self._values.__getitem__, operands))
        total = self._values[entry] = sum(terms, ZERO)
        if not total.is_finite():
            raise NoProof(Cause.EDGE)
        moves = list(map(self._moving.__getitem__, operands))
        if not all(moves):
            operands, weights = list(compress(operands, moves)), list(compress(weights, moves))
        if operands:
            self._moving[entry] = True
            self._links.append((entry, operands, weights, None))

    def _scalar(self, entry: int, op: Operation, a: int, b: int) -> None:
        jet = apply(op, self._values[a], self._values[b], self._moving[a], self._moving[b])
        self._values[entry] = jet.value
        if jet.a is None and jet.b is None:
            return
        self._moving[entry] = True
        curved = None if jet.aa is None and jet.ab is None and jet.bb is None else jet
        if jet.a is None or jet.b is None:
            one, slope = (b, jet.b) if jet.a is None else (a, jet.a)
            assert slope is not None
            self._links.append((entry, [one], [slope], curved))
        else:
            self._links.append((entry, [a, b], [jet.a, jet.b], curved))

    def _adjoints(self, y: Mapping[int, arb]) -> Vector:
        outputs = self._program.outputs
        found: Vector = defaultdict(arb)
        for row, weight in [(OBJECTIVE, ONE), *y.items()]:
            if self._moving[entry := outputs[row + 1]]:
                found[entry] += weight
        for entry, operands, slopes, _ in reversed(self._links):
            if (adjoint := found.get(entry)) is not None:
                for operand, slope in zip(operands, slopes, strict=True):
                    found[operand] += adjoint * slope
        checkpoint()
        return found

    def gradient(self, y: Mapping[int, arb]) -> list[arb]:
        """The gradient of f + y'g, where y has the multipliers of some rows."""
        found = self._adjoints(y)
        return [found.get(k, ZERO) for k in range(self._program.n)]

    def kkt_matrix(self, y: Mapping[int, arb], free: Sequence[int]) -> Matrix:
        """[[H, A'], [A, 0]]: H is the Hessian of f + y'g in `free`, and A has the rows of y."""
        adjoints, rows = self._adjoints(y), [self._program.outputs[row + 1] for row in y]
        needed = set(rows)
        for entry, operands, _, jet in reversed(self._links):
            if entry in needed or (jet and entry in adjoints):
                needed.update(operands)
        gradients: defaultdict[int, Vector] = defaultdict(dict)
        gradients.update({entry: {column: ONE} for column, entry in enumerate(free)})
        half = _OuterProducts(len(free))
        for entry, operands, slopes, jet in self._links:
            if entry in needed:
                parts = [gradients[operand] for operand in operands]
                half.spend(sum(map(len, parts)))
                gradients[entry] = combination(slopes, parts)
            if jet and (weight := adjoints.get(entry)) is not None:
                u, v = gradients[operands[0]], gradients[operands[-1]]
                for bend, share, left, right in [
                    (jet.aa, 0.5, u, u),
                    (jet.ab, 1, u, v),
                    (jet.bb, 0.5, v, v),
                ]:
                    if bend is not None:
                        half.add(weight * bend * share, left, right)
        for place, entry in enumerate(rows, len(free)):
            half.add(ONE, {place: ONE}, gradients[entry], sparse=True)
        return half.plus_transpose()


def combination(weights: Iterable[arb], vectors: Iterable[Vector]) -> Vector:
    """A weighted sum of sparse vectors."""
    found: Vector = {}
    for weight, vector in zip(weights, vectors, strict=True):
        for k, value in vector.items():
            found[k] = found[k] + weight * value if k in found else weight * value
    return found


class _OuterProducts:
    """A sum of terms w u v', for sparse vectors u and v."""

    def __init__(self, size: int) -> None:
        self._size, self._spent, self._checked = size, 0.0, 0.0
        self._sum: Matrix = defaultdict(arb)
        self._stack: list[tuple[arb, Vector, Vector]] = []

    def spend(self, products: float) -> None:
        self._spent += products
        if self._spent > MAX_PRODUCTS:
            raise NoProof(Cause.TOO_LONG)
        if self._spent > self._checked + MAX_PRODUCTS / 1000:
            self._checked = self._spent
            checkpoint()

    def add(self, weight: arb, u: Vector, v: Vector, *, sparse: bool = False) -> None:
        stacked = _MATRIX_COST * self._size**2 + 2 * self._size
        if sparse or len(u) * len(v) <= stacked:
            self.spend(len(u) * len(v))
            for i, left in u.items():
                left = left * weight
                for j, right in v.items():
                    self._sum[i, j] += left * right
        else:
            self.spend(stacked)
            self._stack.append((weight, u, v))
            if len(self._stack) == _STACK:
                self._multiply()

    def _multiply(self) -> None:
        left, right = arb_mat(self._size, len(self._stack)), arb_mat(len(self._stack), self._size)
        for k, (weight, u, v) in enumerate(self._stack):
            for i, value in u.items():
                left[i, k] = weight * value
            for j, value in v.items():
                right[k, j] = value
        # Zeros are kept, so that the pattern is the same at every point.
        rows = {i for _, u, _ in self._stack for i in u}
        columns = {j for _, _, v in self._stack for j in v}
        whole = (left * right).tolist()
        for i, j in product(rows, columns):
            self._sum[i, j] += whole[i][j]
        self._stack.clear()

    def plus_transpose(self) -> Matrix:
        if self._stack:
            self._multiply()
        found = defaultdict(arb, self._sum)
        for (i, j), value in self._sum.items():
            found[j, i] += value
        return found
