"""Every claim of every record, against NumPy, SciPy, CasADi's derivatives and sampled values."""

import math
from itertools import product
from types import SimpleNamespace

import casadi as ca
import numpy as np
import pytest
from flint import arb
from scipy import special

import wellposed as wp
from wellposed.expressions.operations import TABLE, operation_at
from wellposed.expressions.record import record
from wellposed.verify.proof import balls
from wellposed.verify.proof.failure import NoProof

RECORDS = [op for op in TABLE if op.codes or op.body]
CURVED = [op for op in RECORDS if not op.weights]
ENDS = [-40, -3, -2, -1, -0.6, -0.0, 0.0, 0.3, 0.5, 1, 1.7, 2, 3, 6.5, 40]
POINTS = [(0.3, 0.8), (1.7, -0.6), (-0.4, 2.3), (-2.6, -0.7), (5.3, 0.9), (12.4, 31.0), (0.6, 2.0)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def each(records):
    return pytest.mark.parametrize("op", records, ids=lambda op: op.name)


def derivatives(op):
    v = ca.MX.sym("v", 2)
    e = op.build(*ca.vertsplit(v)[: op.arity])
    return ca.Function("f", [v], [e, *ca.hessian(e, v)[::-1]])


@each([op for op in RECORDS if op.numpy])
def test_values_are_those_of_numpy_and_scipy(op):
    operands = np.array(list(product([*ENDS, -700, 1e-200, 25, 1e50], repeat=op.arity))).T
    for name in op.numpy.split():
        expected = getattr(np, name, None) or getattr(special, name)
        inside = operands[:, operands[0] >= op.domain[0]]
        found, expected = op.at(*inside), expected(*inside).astype(float)
        # A logarithm of 1 that is a difference keeps the rounding of its terms.
        np.testing.assert_allclose(found, expected, 1e-13, 1e-14 * (expected == 0).any())
    if op.edge and op.domain[0] > -math.inf:
        assert not np.isfinite(op.at(*[op.domain[0] - 0.5] * op.arity)).any()
        assert np.isfinite(op.at(*[op.domain[0], 1][: op.arity])) == (op.edge == "steep")


@each([op for op in CURVED if op.body])
def test_a_body_has_the_same_derivatives_as_scalars(op):
    exact = derivatives(op)
    expanded = exact.expand()
    for point in product(ENDS, repeat=2):
        for ours, theirs in zip(exact(point), expanded(point), strict=True):
            if np.isfinite(ours.full()).all():
                np.testing.assert_allclose(theirs.full(), ours.full(), 1e-9, 1e-13)


@each([op for op in CURVED if op.ball or not op.body])
def test_balls_hold_casadis_derivatives(op):
    exact, smooth = derivatives(op), 0
    for a, b in POINTS:
        value, slopes, bends = (part.full() for part in exact([a, b]))
        with balls.precise():
            operands = arb(a), arb(b if op.arity == 2 else a), True, op.arity == 2
            if not np.isfinite(value):
                with pytest.raises(NoProof):
                    balls.apply(op, *operands)
                continue
            try:
                jet = [0.0 if part is None else float(part) for part in balls.apply(op, *operands)]
            except NoProof:
                assert op.may_kink(*[(np.array([end]),) * 2 for end in (a, b)])
                continue
        expected = np.r_[value[0], slopes[:, 0], bends[0], bends[1, 1]]
        np.testing.assert_allclose(jet, expected, 1e-10, 1e-14)
        smooth += 1
    assert smooth


def check_shape(shape, values, widths):
    """`values` has a row for each box, at evenly spaced points."""
    slack = 1e-9 * (1 + np.abs(values))
    rises, bends = np.diff(values), np.diff(values, 2)
    for flag, signed, room in [
        (shape.convex, bends, slack[:, 2:] + slack[:, :-2]),
        (shape.concave, -bends, slack[:, 2:] + slack[:, :-2]),
        (shape.rising, rises, slack[:, 1:]),
        (shape.falling, -rises, slack[:, 1:]),
    ]:
        assert not (flag & (widths > 0) & (signed < -room).any(axis=1)).any()


@each(CURVED)
def test_ranges_and_shapes_hold_at_sampled_points(op):
    rng, steps = np.random.default_rng(op.number), np.linspace(0, 1, 9)
    a, b = np.sort(rng.choice(ENDS, (2, 2, 600)), axis=1)
    b[1, :200], a[1, 200:300] = b[0, :200], a[0, 200:300]
    b = b if op.arity == 2 else a
    u, v = (np.clip(e[0, :, None] + np.outer(e[1] - e[0], steps), *e[:, :, None]) for e in (a, b))

    def at(u, v):
        u, v = np.broadcast_arrays(u, v)
        return op.at(*[u.ravel(), v.ravel()][: op.arity]).reshape(u.shape)

    a, b, widths = tuple(a), tuple(b), (a[1] - a[0], b[1] - b[0])
    low, high = (end[:, None] for end in op.bounds(a, b))
    for k in range(0, 9, 2):
        values = at(u, v[:, [k]])
        values, finite = np.where(np.isfinite(values), values, np.nan), np.isfinite(values)
        slack = 1e-12 * (1 + np.abs(values))
        assert not ((values < low - slack) | (values > high + slack)).any()
        assert (finite.all(axis=1) | op.may_fail(a, b)).all()
        check_shape(op.shape(a, b), values, widths[0])
        if op.arity == 2:
            values = at(u[:, [k]], v)
            values[~np.isfinite(values)] = np.nan
            check_shape(op.second(a, b), values, widths[1])
        if op.shape_of_log:
            check_shape(
                op.shape_of_log(a, b), np.log(np.where(values > 0, values, np.nan)), widths[1]
            )
    if op.jointly:
        sign = 1 if op.jointly == "convex" else -1
        assert not (sign * np.diff(at(u, v[:, ::-1]), 2) < -1e-9).any()
        assert not (sign * np.diff(at(u, v), 2) < -1e-9).any()


@each(CURVED)
def test_formulas_for_other_libraries_have_the_same_values(op):
    library = SimpleNamespace(**vars(ca))
    for point in POINTS:
        operands = list(map(ca.DM, point[: op.arity]))
        if not np.isfinite(value := op.at(*operands)[0]):
            continue
        for how in (op.pyomo, op.scip, op.formula):
            if how and (found := float(op.written(how, library, *operands))) == found:
                assert found == pytest.approx(value, 1e-7, 1e-12)
        for condition in op.implicit(library, ca.MX.sym("y"), *operands) if op.implicit else ():
            (y,), sides = ca.symvar(condition), [condition.dep(0), condition.dep(1)]
            left, right = map(float, ca.Function("f", [y], sides)(value))
            assert left <= right + 1e-9 and (condition.op() != ca.OP_EQ or left >= right - 1e-9)


@each(CURVED)
def test_an_operation_is_one_entry_of_a_tape_whichever_way_it_gets_there(op):
    operands = [ca.MX.sym(name, 2) for name in "ab"[: op.arity]]
    function = ca.Function("f", operands, [node := op.build(*operands)])
    assert operation_at(node)[0] is op
    for read in (function, function.expand(), ca.Function.deserialize(function.serialize())):
        assert [(stage.op, len(stage.entries)) for stage in record(read).stages] == [(op.number, 2)]


@each([op for op in CURVED if op.numpy and not op.boolean])
def test_an_array_takes_the_ufunc_and_is_typeset(op):
    m = wp.Model()
    x, name = m.continuous("x", 2), op.numpy.split()[0]
    found = (getattr(np, name, None) or getattr(special, name))(*[x[0], x[1]][: op.arity])
    m.minimize(found)
    assert operation_at(found.__MX__())[0] is op
    assert "x_{0}" in m.latex() and "copysign" not in m.latex().replace(op.name, "")


@each([op for op in RECORDS if op.step])
def test_a_function_jumps_only_where_its_step_changes(op):
    v, a = ca.SX.sym("v", 2), np.linspace(-3.3, np.pi, 6601)
    node = (
        ca.SX.unary(op.codes[0], v[0]) if op.arity == 1 else ca.SX.binary(op.codes[0], v[0], v[1])
    )
    both = ca.Function("f", [v], [node, op.step(node)]).map(len(a))
    for line in ([a, 0 * a - 1.25], [0 * a + 1.25, a]):
        value, step = (np.diff(part.full().ravel()) for part in both(np.array(line)))
        assert not ((np.abs(value) > 0.5) & (step == 0)).any()
