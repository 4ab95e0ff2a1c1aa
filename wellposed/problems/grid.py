"""AC optimal power flow: the cheapest generation that a transmission network can deliver."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask, SparseMatrix
from wellposed.files.matpower import Case, read_case
from wellposed.frontend.model import Model

_REFERENCE, _ISOLATED = 3, 4  # types of bus
_POLYNOMIAL = 2  # a model of cost


def _refuse(rows: Mask | np.bool_, table: str, fault: str) -> None:
    if rows.any():
        raise ValueError(f"Row {rows.argmax() + 1} of mpc.{table} {fault}.")


def _in_service(case: Case) -> tuple[Mask, Mask, Mask]:
    """The buses, generators and branches that take part, once the tables are found to agree."""
    bus, gen, branch, cost = case.bus, case.gen, case.branch, case.gencost
    for name, data in (
        ("bus", bus[:, :6]),
        ("branch", branch[:, [2, 3, 4, 8, 9]]),
        ("gencost", cost),
    ):
        _refuse(~np.isfinite(data).all(axis=1), name, "has an infinite entry that is no limit")
    _refuse(bus[:, 0] % 1 != 0, "bus", "has a bus number that is not whole")
    _refuse(pd.Index(bus[:, 0]).duplicated(), "bus", "repeats a bus number")
    _refuse(~np.isin(gen[:, 0], bus[:, 0]), "gen", "names a bus that does not exist")
    ends = np.isin(branch[:, :2], bus[:, 0]).all(axis=1)
    _refuse(~ends, "branch", "names a bus that does not exist")
    if len(cost) != len(gen):
        raise ValueError(
            f"mpc.gencost has {len(cost)} rows for {len(gen)} generators. It needs one each, and "
            "costs of reactive power are not supported."
        )
    buses = bus[:, 1] != _ISOLATED
    running = (gen[:, 7] > 0) & np.isin(gen[:, 0], bus[buses, 0])
    closed = (branch[:, 10] > 0) & np.isin(branch[:, :2], bus[buses, 0]).all(axis=1)
    if not (running.any() and closed.any() and (bus[:, 1] == _REFERENCE).any()):
        raise ValueError("A case needs a reference bus (type 3), a generator and a branch in use.")
    _refuse(closed & ~branch[:, 2:4].any(axis=1), "branch", "has no impedance")
    _refuse(running & gen[:, 10:16].any(axis=1), "gen", "has a capability curve: not supported")
    _refuse(running & (gen[:, 9] < 0) & (gen[:, 8] == 0) & gen[:, 3:5].any(axis=1), "gen",
            "is a dispatchable load with a fixed power factor: not supported")  # fmt: skip
    _refuse(running & (cost[:, 0] != _POLYNOMIAL), "gencost", "is no polynomial: not supported")
    counts = np.isin(cost[:, 3], np.arange(cost.shape[1] - 3))
    _refuse(running & ~counts, "gencost", "lacks some of the coefficients that it announces")
    return buses, running, closed


def _incidence(places: Indices, buses: int) -> SparseMatrix:
    """It sums what stands at each bus."""
    count = len(places)
    return sp.csc_array((np.ones(count), places, np.arange(count + 1)), (buses, count))


def _coefficients(cost: Floats) -> Floats:
    """Row k has each generator's coefficient of the power k."""
    counts = cost[:, 3].astype(int)
    powers = np.arange(max(counts.max(), 2))[:, None]
    return np.where(powers < counts, cost[np.arange(len(cost)), 3 + counts - powers], 0)


def power_flow(path: str | os.PathLike[str]) -> Model:
    """The AC optimal power flow of the MATPOWER case at `path` (`.m` or `.m.gz`), in polar form.

    The variables are `voltage` and `angle` (radians) by bus number, and `real` and `reactive`
    power by the generator's row in the file. Powers are per unit of the case's baseMVA, as are the
    parameters `real_load` and `reactive_load`. The objective is the cost per hour, so the dual of
    `real_balance` over baseMVA is the price of a MWh at each bus. The limits `rating_from`,
    `rating_to` and `angle_difference` go by the branch's row. Costs must be polynomials.
    """
    case = read_case(path)
    base, (live, running, closed) = case.base_mva, _in_service(case)
    bus, gen, branch = case.bus[live], case.gen[running], case.branch[closed]
    buses = pd.Index(bus[:, 0].astype(int), name="bus")
    units = pd.Index(np.flatnonzero(running) + 1, name="generator")
    lines = pd.Index(np.flatnonzero(closed) + 1, name="branch")
    at, f, t = (buses.get_indexer(numbers) for numbers in (gen[:, 0], branch[:, 0], branch[:, 1]))

    m = Model(Path(path).name.removesuffix(".gz").removesuffix(".m"))
    free = np.where(bus[:, 1] == _REFERENCE, 0, np.inf)
    angle = m.continuous("angle", buses, lower=-free, upper=free).values
    flat = np.clip(1, bus[:, 12], bus[:, 11])
    v = m.continuous("voltage", buses, lower=bus[:, 12], upper=bus[:, 11], start=flat).values
    most, least = gen[:, 8] / base, gen[:, 9] / base
    middle = np.clip(np.nan_to_num([most, least], posinf=0, neginf=0).mean(axis=0), least, most)
    p = m.continuous("real", units, lower=least, upper=most, start=middle).values
    q = m.continuous("reactive", units, lower=gen[:, 4] / base, upper=gen[:, 3] / base).values
    fixed, *costs = _coefficients(case.gencost[running])
    m.minimize(fixed.sum() + sum(c * base**k @ p**k for k, c in enumerate(costs, 1)))

    series = 1 / (branch[:, 2] + 1j * branch[:, 3])
    G, B, shunt = series.real, series.imag, series.imag + branch[:, 4] / 2
    u, w, apart = v[f] / np.where(branch[:, 8] == 0, 1, branch[:, 8]), v[t], angle[f] - angle[t]
    delta, both, u2, w2 = apart - np.radians(branch[:, 9]), u * w, u**2, w**2
    cos, sin = both * np.cos(delta), both * np.sin(delta)
    flows = {
        "from": (G * (u2 - cos) - B * sin, B * cos - G * sin - shunt * u2),
        "to": (G * (w2 - cos) + B * sin, B * cos + G * sin - shunt * w2),
    }
    made, leaving, arriving = (_incidence(places, len(bus)) for places in (at, f, t))
    for k, (name, power, sign) in enumerate([("real", p, 1), ("reactive", q, -1)]):
        sent = leaving @ flows["from"][k] + arriving @ flows["to"][k]
        load = m.data(f"{name}_load", pd.Series(bus[:, 2 + k] / base, buses))
        left = made @ power - sent - sign * bus[:, 4 + k] / base * v**2
        m.constraint(f"{name}_balance", load == left)

    # MATPOWER writes "no limit" as a rating of 0, and as angles of 0 and 0 or a full turn.
    if (rated := (branch[:, 5] > 0) & (branch[:, 5] < np.inf)).any():
        limit = pd.Series((branch[rated, 5] / base) ** 2, lines[rated])
        for end, (real, reactive) in flows.items():
            m.constraint(f"rating_{end}", (real**2 + reactive**2)[rated] <= limit)
    if branch.shape[1] >= 13:
        sides = np.where(
            np.any(branch[:, 11:13], axis=1, keepdims=True), branch[:, 11:13], [-360, 360]
        )
        sides = np.where(np.abs(sides) < 360, np.radians(sides), [-np.inf, np.inf])
        if len(held := np.flatnonzero(np.isfinite(sides).any(axis=1))):
            labelled = apart[held] + pd.Series(0.0, lines[held])
            m.constraint("angle_difference", labelled, lower=sides[held, 0], upper=sides[held, 1])
    return m
