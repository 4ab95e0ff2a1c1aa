"""Random programs run on numbers by NumPy or pandas, and on unknowns by us, must agree."""

import operator
import os
import random
import warnings
from collections import Counter

import casadi as ca
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.special

import wellposed as wp

SCALE = int(os.environ.get("WELLPOSED_PROGRAMS", 1))  # for a longer search
SHAPES = [(), (3,), (3,), (1,), (4,), (3, 3), (3, 3), (2, 3), (3, 1), (1, 3), (3, 4), (3, 3, 3)]
SHAPES += [(2, 3, 3), (2, 1, 3), (2, 2, 3, 3)]
UNARY = """sqrt exp expm1 log log1p log2 log10 exp2 sin cos tan sinh cosh tanh arcsin arccos arctan
arcsinh arccosh arctanh abs fabs negative positive square reciprocal cbrt sign floor ceil rint trunc
deg2rad rad2deg sinc isfinite signbit logical_not conj real zeros_like ones_like copy"""
UNARY = [getattr(np, name) for name in UNARY.split()] + [scipy.special.expit, scipy.special.erf]
BINARY = """maximum minimum fmax arctan2 hypot copysign logaddexp logaddexp2 heaviside fmod add
logical_and logical_or logical_xor"""
ARITHMETIC = [getattr(operator, name) for name in ["add", "sub", "mul", "truediv"]]
TESTS = [getattr(operator, name) for name in ["le", "ge", "lt", "gt", "eq", "ne"]]
BINARY = [getattr(np, name) for name in BINARY.split()] + [operator.mod, operator.floordiv]
REDUCTIONS = "sum sum sum prod mean max min var std ptp all any"


def data(r, shape):
    return np.reshape([r.gauss(0, 1) for _ in range(int(np.prod(shape)))], shape)


def axis(r, a):
    return r.randint(-a.ndim, a.ndim - 1)


def axes(r, a):
    return r.choice([None, axis(r, a), tuple(r.sample(range(a.ndim), r.randint(0, a.ndim)))])


def key(r, a):
    def one(n):
        end = lambda: r.choice([None, r.randint(-n - 1, n + 1)])  # noqa: E731
        return r.choice([
            r.randint(-n, n - 1),
            slice(None),
            slice(end(), end(), r.choice([None, None, 2, -1])),
            [r.randint(-n, n - 1) for _ in range(2)],
            np.array([[r.randrange(n)], [r.randrange(n)]]),
            data(r, (n,)) > 0,
            [r.random() > 0.3 for _ in range(n)],
        ])  # fmt: skip

    items = [one(n) for n in a.shape[: r.randint(0, a.ndim)]]
    for extra in (None, Ellipsis):
        if r.random() < 0.25:
            items.insert(r.randint(0, len(items)), extra)
    return items[0] if len(items) == 1 else tuple(items)


def assign(r, a, b):
    a = a * 1.0
    a[key(r, a)] = b
    a += 1
    return a


def sides(r, function, a, b):
    return function(a, b) if r.random() < 0.5 else function(b, a)


def dominant(a):
    return np.tanh(a) + 5 * np.eye(a.shape[-1])


def sparse(r, shape):
    kind = r.choice([sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix, sp.dia_array])
    return kind(np.maximum(data(r, shape), 0))


SUBSCRIPTS = ["ij,jk", "i,i", "ij,ij->j", "...i,...i->...", "ii,i->i", "ijk,kj->ik", "i,j->ji"]
STEPS = {
    "unary": lambda r, a, b: r.choice(UNARY)(a * 1.0),
    "arithmetic": lambda r, a, b: r.choice(ARITHMETIC)(a, b),
    "binary": lambda r, a, b: r.choice(BINARY)(a * 1.0, b + 0.123),
    "test": lambda r, a, b: r.choice(TESTS)(a, b + 0.123),
    "logic": lambda r, a, b: r.choice([operator.and_, operator.or_, operator.add])(
        a > 0.1, ~(b > 0.2)
    ),
    "with data": lambda r, a, b: sides(r, r.choice(ARITHMETIC + TESTS), a, data(r, b.shape)),
    "with a list": lambda r, a, b: sides(r, operator.sub, a, data(r, b.shape).tolist()),
    "power": lambda r, a, b: r.choice([(a * 1.0) ** r.choice([2, 3, -1, 0.5, 0, 1]), 2.0**a]),
    "index": lambda r, a, b: a[key(r, a)],
    "index again": lambda r, a, b: a[key(r, a)],
    "mask": lambda r, a, b: a[data(r, a.shape[: r.randint(1, 2)]) > 0],
    "assign": assign,
    "matmul": lambda r, a, b: a @ b,
    "matmul data": lambda r, a, b: sides(r, operator.matmul, a, data(r, b.shape)),
    "sparse left": lambda r, a, b: sparse(r, (3, len(a))) @ (a * 1.0) if a.ndim < 3 else 1 / 0,
    "sparse right": lambda r, a, b: (
        (a * 1.0) @ sparse(r, (a.shape[-1], 3)) if a.ndim < 3 else 1 / 0
    ),
    "reduce": lambda r, a, b: getattr(np, r.choice(REDUCTIONS.split()))(
        a * 1.0, axis=axes(r, a), keepdims=r.random() < 0.3
    ),
    "method": lambda r, a, b: getattr(a, r.choice(["sum", "max", "mean", "cumsum", "cumprod"]))(
        r.choice([None, axis(r, a)])
    ),
    "ufunc method": lambda r, a, b: r.choice(
        [np.add.reduce, np.maximum.accumulate, lambda a: np.subtract.outer(a, b)]
    )(a * 1.0),
    "masked sum": lambda r, a, b: np.sum(a * 1.0, axes(r, a), where=data(r, a.shape) > 0),
    "average": lambda r, a, b: np.average(a, r.choice([0, -1]), np.exp(b * 1.0)),
    "iterate": lambda r, a, b: r.choice([sum, lambda a: np.stack([2 * e for e in a])])(a),
    "diff": lambda r, a, b: np.diff(
        a, r.randint(0, 2), axis(r, a), **r.choice([{}, {"prepend": 1}])
    ),
    "trapezoid": lambda r, a, b: np.trapezoid(a * 1.0, r.choice([None, b * 1.0]), axis=axis(r, a)),
    "join": lambda r, a, b: r.choice([np.concatenate, np.stack])(
        [a, b, data(r, a.shape)], axis(r, a)
    ),
    "stack": lambda r, a, b: r.choice([np.hstack, np.vstack, np.dstack, np.column_stack])([a, b]),
    "block": lambda r, a, b: np.block([[a, b], [b, data(r, a.shape)]]),
    "append": lambda r, a, b: r.choice([np.append, lambda a, b: np.insert(a * 1.0, 1, b)])(a, b),
    "reshape": lambda r, a, b: a.reshape(r.choice([-1, (3, -1), (-1, 1, 3)]), order=r.choice("CF")),
    "move": lambda r, a, b: r.choice([np.ravel, np.transpose, np.squeeze, np.flip, np.atleast_2d])(
        a
    ),
    "permute": lambda r, a, b: r.choice([np.swapaxes, np.moveaxis])(a, axis(r, a), axis(r, a)),
    "attribute": lambda r, a, b: r.choice([a.real, a.astype(float), divmod(a + 0.123, 2)[1]]).mT,
    "expand": lambda r, a, b: np.expand_dims(a, axis(r, a)),
    "along": lambda r, a, b: r.choice([np.roll, np.repeat, np.take, np.delete])(a, 2, axis(r, a)),
    "tile": lambda r, a, b: np.tile(a, r.choice([2, (2, 1)])),
    "split": lambda r, a, b: np.array_split(a, 2, axis(r, a))[r.randrange(2)],
    "pad": lambda r, a, b: np.pad(a, (1, 2), r.choice(["constant", "edge", "wrap", "reflect"])),
    "triangle": lambda r, a, b: r.choice([np.diag, np.tril, np.triu, np.trace])(
        a, r.randint(-1, 1)
    ),
    "where": lambda r, a, b: np.where(r.choice([data(r, a.shape) > 0, a > 0.1]), a, b),
    "clip": lambda r, a, b: np.clip(a, r.choice([None, -0.5]), b),
    "round": lambda r, a, b: np.round(a * 1.2345, r.randint(0, 2)),
    "product": lambda r, a, b: r.choice([np.dot, np.inner, np.outer, np.kron, np.vdot, np.vecdot])(
        a * 1.0, b
    ),
    "tensordot": lambda r, a, b: np.tensordot(a, b, r.choice([0, 1, 2, (axis(r, a), axis(r, b))])),
    "einsum": lambda r, a, b: np.einsum(r.choice(SUBSCRIPTS), a * 1.0, b),
    "cross": lambda r, a, b: np.cross(a * 1.0, b) if a.shape[-1] == b.shape[-1] == 3 else 1 / 0,
    "convolve": lambda r, a, b: np.convolve(a * 1.0, b, r.choice(["full", "same", "valid"])),
    "polyval": lambda r, a, b: np.polyval(b.ravel()[:4], a * 1.0),
    "norm": lambda r, a, b: np.linalg.norm(
        a * 1.0, *r.choice([(), (1,), (np.inf,), (None, 0), (1, -1), (3, 0, True), (-np.inf, 0)])
    ),
    "solve": lambda r, a, b: np.linalg.solve(
        dominant(r.choice([a * 1.0, data(r, (3, 3))])), b * 1.0
    ),
    "square": lambda r, a, b: r.choice(
        [np.linalg.inv, np.linalg.det, lambda a: np.linalg.matrix_power(a, r.randint(-2, 3))]
    )(dominant(a * 1.0)),
    "apply": lambda r, a, b: np.apply_along_axis(r.choice([np.sum, np.cumsum]), axis(r, a), a),
}


def differences(seed, count, leaves, steps, agree, scalars=True):
    """For each kind of step, the first program in which it gave something else."""
    pick, done, faults = random.Random(seed), Counter(), {}
    for program in range(count):
        pool, trail, length = pick.sample(leaves, 3), [], pick.randint(1, 4)
        while len(trail) < length:
            name, state = pick.choice(list(steps)), pick.random()
            a, b = pool[-1], pick.choice(pool)
            try:
                expected = steps[name](random.Random(state), a[0], b[0])
            except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
                continue
            if not moderate(expected):
                length -= pick.random() < 0.1
                continue
            trail.append(f"{name}{np.shape(a[0]), np.shape(b[0])}")
            done[name] += 1
            try:
                found = steps[name](random.Random(state), a[1], b[1])
                assert np.shape(found) == np.shape(expected) and agree(expected, found)
            except Exception as error:
                faults.setdefault(name, f"program {program}: {trail}: {error!r:.300}")
                break
            if isinstance(found, wp.Array) and np.size(expected) and (np.ndim(expected) or scalars):
                pool.append((expected if np.ndim(expected) else np.asarray(expected), found))
    assert done.keys() == steps.keys()
    return "\n".join(faults.values())


def moderate(value):
    value = np.asarray(value, float)
    return value.size <= 300 and bool((np.abs(value) < 1e5).all())


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("seed", range(SCALE))
def test_programs_agree_with_numpy(seed):
    m, r = wp.Model(), random.Random(seed)
    values = {f"x{k}": data(r, shape) for k, shape in enumerate(SHAPES)}
    leaves = [(value, m.continuous(name, value.shape)) for name, value in values.items()]
    symbols = [pair[1].__MX__() for pair in leaves]
    flat = [ca.DM(v.reshape(s.shape, order="F")) for (v, _), s in zip(leaves, symbols, strict=True)]

    def agree(expected, found):
        (result,) = ca.Function("f", symbols, [wp.Array(found).__MX__()]).call(flat)
        expected = np.ravel(expected * 1.0, order="F")
        return (np.abs(result.elements() - expected) <= 1e-7 * (1 + np.abs(expected))).all()

    assert not (found := differences(seed, 2000, leaves, STEPS, agree)), found


# --- pandas ---

CITIES = pd.Index(["Oslo", "Rome", "Bern"], name="city")
YEARS = pd.Index([2, 0, 1], name="year")  # Labels that look like positions.
ARCS = pd.MultiIndex.from_tuples(
    [("Oslo", "Rome"), ("Rome", "Bern"), ("Bern", "Oslo"), ("Oslo", "Bern")], names=["from", "to"]
)
LAYOUTS = [(CITIES,)] * 3 + [(YEARS,), (ARCS,), (ARCS,), (ARCS, YEARS)]
LAYOUTS += [(CITIES, CITIES), (CITIES, CITIES), (CITIES, YEARS), (YEARS, CITIES), (YEARS, YEARS)]


def table(r, axes):
    """Random numbers under these labels, shuffled."""
    axes = [axis.sort_values()[r.sample(range(len(axis)), len(axis))] for axis in axes]
    values = data(r, [len(axis) for axis in axes])
    return pd.Series(values, *axes) if len(axes) == 1 else pd.DataFrame(values, *axes)


def same_labels(a, b):
    """pandas' result is checked only where it needs no label that one side lacks."""
    if any(set(x) != set(y) for x, y in zip(a.axes[::-1], b.axes[::-1], strict=False)):
        raise KeyError
    return a, b


def compared(r, a):
    test, other = r.choice(TESTS[:4]), table(r, a.axes)
    other = other if isinstance(a, wp.Array) else other.reindex_like(a)  # pandas would refuse.
    return sides(r, test, a, other) * 1.0


def some(r, index):
    return r.sample(sorted(index), r.randint(1, len(index)))


def ordered(r, a):
    for k, index in enumerate(a.axes):
        wanted = table(r, [index]).index
        a = a.reindex(wanted, axis=k) if a.ndim > 1 else a.reindex(wanted)
    return a


def contracted(a, b):
    if set(a.axes[-1]) != set(b.index):
        raise KeyError
    return a @ b


LABELLED_STEPS = {
    "arithmetic": lambda r, a, b: r.choice(ARITHMETIC)(*same_labels(a, b)),
    "with a table": lambda r, a, b: sides(r, r.choice(ARITHMETIC), a, table(r, a.axes)),
    "with a series": lambda r, a, b: sides(r, r.choice(ARITHMETIC), a, table(r, a.axes[-1:])),
    "down the rows": lambda r, a, b: a.mul(table(r, a.axes[:1]), axis=0),
    "ufunc": lambda r, a, b: sides(r, r.choice([np.maximum, np.hypot]), a, table(r, a.axes)),
    "unary": lambda r, a, b: r.choice([np.sin, np.abs, operator.neg])(a),
    "compare": lambda r, a, b: compared(r, a),
    "reduce": lambda r, a, b: getattr(a, r.choice(["sum", "mean", "max"]))(
        axis=r.randrange(a.ndim)
    ),
    "transpose": lambda r, a, b: a.T,
    "matmul": lambda r, a, b: contracted(a, b),
    "matmul table": lambda r, a, b: a @ table(r, [a.axes[-1], CITIES][: r.randint(1, 2)]),
    "loc": lambda r, a, b: a.loc[r.choice([some(r, a.index), some(r, a.index)[0]])],
    "loc columns": lambda r, a, b: a.loc[some(r, a.index), r.choice(some(r, a.axes[1]))],
    "loc level": lambda r, a, b: (
        a.loc[r.choice(sorted(a.index.levels[0]))] if a.index.nlevels > 1 else 1 / 0
    ),
    "mask": lambda r, a, b: a[table(r, a.axes[:1]) > 0],
    "iloc": lambda r, a, b: ordered(r, a).iloc[
        r.choice([0, slice(1, None), [*range(len(a))][::-1]])
    ],
    "iloc block": lambda r, a, b: ordered(r, a).iloc[[0, -1], [r.randrange(a.shape[1])]],
    "group extreme": lambda r, a, b: getattr(a.groupby(level=0), r.choice(["max", "min"]))(),
    "group running": lambda r, a, b: ordered(r, a).groupby(level=0).cumsum(),
    "group shift": lambda r, a, b: (
        ordered(r, a).groupby(level=0).shift(r.choice([1, -1]), fill_value=0.5)
    ),
    "level": lambda r, a, b: a.mul(table(r, [a.index.unique("from")]), axis=0, level="from"),
    "columns": lambda r, a, b: a.reindex(columns=some(r, a.axes[1])),
    "by position": lambda r, a, b: ordered(r, a) * data(r, a.shape),
    "cumsum": lambda r, a, b: ordered(r, a).cumsum(axis=r.randrange(a.ndim)),
    "shift": lambda r, a, b: ordered(r, a).shift(r.randint(-2, 2), fill_value=0.5),
    "group": lambda r, a, b: a.groupby(level=r.randrange(a.index.nlevels)).sum(),
    "group by name": lambda r, a, b: (
        a.groupby(r.choice(["from", "to"])).mean() if a.index.nlevels > 1 else 1 / 0
    ),
    "group by map": lambda r, a, b: a.groupby(
        table(r, a.axes[:1]).gt(0).map({True: "p", False: "n"})
    ).sum(),
    "fill": lambda r, a, b: a.sub(
        table(r, [a.index[: len(a)].sort_values()[1:], *a.axes[1:]]), fill_value=0
    ),
}


@pytest.mark.parametrize("seed", range(SCALE))
def test_programs_agree_with_pandas(seed):
    m, r = wp.Model(), random.Random(seed)
    tables = {f"x{k}": table(r, axes) for k, axes in enumerate(LAYOUTS)}
    leaves = [(t, m.continuous(name, tuple(t.axes))) for name, t in tables.items()]
    s = m.solve(lambda problem, run: wp.Result(problem.x0, wp.Status.FAILED), start=tables)

    def agree(expected, found):
        result = s.value(found)
        if np.ndim(expected) and np.size(expected):
            result = result.reindex_like(expected)
        return np.allclose(np.asarray(result), np.asarray(expected), 1e-9, 1e-9)

    assert not (found := differences(seed, 1000, leaves, LABELLED_STEPS, agree, False)), found
