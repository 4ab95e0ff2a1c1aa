"""Write a model file, and take back the point that another tool found."""

from __future__ import annotations

import io
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed.declaration.declaration import Declaration
from wellposed.files.atomic import replacing
from wellposed.interchange import highs_files, spelling
from wellposed.interchange.listing import Listing
from wellposed.nlp import quadratic
from wellposed.reductions.kinks.smooth import smoothed

Parameters = Mapping[Any, Any] | None


def _nl_texts(declared: Declaration, parameters: Parameters) -> dict[str, str]:
    from pyomo.repn.plugins.nl_writer import NLWriter

    from wellposed.interchange.pyomo_export import export

    exported = export(declared, parameters, mutable=False)
    names = spelling.entry_names(declared.columns, "variables")
    names += spelling.entry_names(declared.rows, "rows")
    by_entry = dict(zip(map(id, exported.columns + exported.rows), names, strict=True))

    def written(kept: list[Any]) -> tuple[str, Any]:
        info = NLWriter().write(
            exported.model,
            text := io.StringIO(),
            export_nonlinear_variables=kept,
            linear_presolve=False,
            scale_model=False,
            skip_trivial_constraints=False,
        )
        return text.getvalue(), info

    text, info = written([])
    # Pyomo drops a variable that ends up unused, unless it is told to list that as nonlinear.
    used = set(map(id, info.variables))
    if unused := [entry for entry in exported.columns if id(entry) not in used]:
        text, info = written(unused)
    columns = [by_entry[id(entry)] for entry in info.variables]
    rows = [*(by_entry[id(row)] for row in info.constraints), spelling.objective_name(declared)]
    col, row = ("".join(f"{spelling.as_line(n)}\n" for n in part) for part in (columns, rows))
    return {".col": col, ".row": row, ".nl": text}


def _listing(declared: Declaration, parameters: Parameters, suffix: str) -> Listing:
    problem = declared.posed(parameters)
    names = spelling.entry_names(declared.rows, "rows")
    is_quadratic, affine = problem.functions.is_quadratic
    if not (is_quadratic and all(affine)):
        fault = "The objective is not linear or quadratic"
        if is_quadratic:
            fault = f"Constraint {names[affine.index(False)]!r} is not linear"
        cure = "Write .nl, or use to_pyomo()."
        smooth = smoothed(declared, problem.p)
        if smooth and (found := smooth.functions.is_quadratic)[0] and all(found[1]):
            cure = "Write model.reformulated(), which has no kinks."
        raise ValueError(f"{fault}, so the model cannot be written as {suffix}. {cure}")
    qp, sign = quadratic.extract(problem), declared.sign
    offset = problem.objective(np.zeros(problem.n))
    if not (qp.finite and np.isfinite(offset)):
        raise ValueError("The model cannot be written: a coefficient is not a finite number.")
    whole = np.zeros(problem.n, bool) if declared.integer is None else declared.integer
    return Listing(
        maximize=sign < 0,
        cost=sign * qp.q,
        offset=sign * offset,
        matrix=sp.csr_array(qp.A),
        row_lower=qp.lower,
        row_upper=qp.upper,
        lower=np.where(whole, np.ceil(problem.lower), problem.lower),
        upper=np.where(whole, np.floor(problem.upper), problem.upper),
        start=problem.x0,
        kinds={"integer": whole},
        column_names=spelling.entry_names(declared.columns, "variables"),
        row_names=names,
        quadratic=sp.csr_array(sign * qp.P),
    )


def write(declared: Declaration, path: Path, parameters: Parameters) -> None:
    """No file is replaced until all of them are written."""
    suffix = path.suffix.lower()
    if suffix == ".nl":
        for names in map(path.with_suffix, (".col", ".row")):
            if names.exists() and not path.exists():
                raise FileExistsError(
                    f"Writing {path} would replace {names}, which belongs to no such model. "
                    "Move it, or choose another name."
                )
        texts = _nl_texts(declared, parameters)
    elif suffix in (".mps", ".lp"):
        listing = _listing(declared, parameters, suffix)
        texts = {suffix: highs_files.text_of(listing, declared.name, suffix)}
    else:
        raise ValueError(f"{path} must end in .nl, .mps or .lp, which tells the format to write.")
    with ExitStack() as stack:
        for ending, text in texts.items():
            target = path if ending == suffix else path.with_suffix(ending)
            stack.enter_context(replacing(target)).write_text(text, "utf-8", newline="\n")


def point(declared: Declaration, source: Any) -> dict[str, Any]:
    """Values by variable, from a Pyomo model or from numbers under the names in a file."""
    names = spelling.entry_names(declared.columns, "variables")
    if hasattr(source, "component_objects"):
        from wellposed.interchange.pyomo_export import values_in

        values = values_in(source, declared)
    elif hasattr(source, "items"):
        given = dict(source.items())
        # One name's spelling can be another name, so all are taken to be spelled in the same way.
        ways = [names, *(list(map(way, names)) for way in (spelling.encode, spelling.as_line))]
        spelled = max(ways, key=lambda way: sum(name in given for name in way))
        values = [given.get(name) for name in spelled]
    else:
        raise TypeError(
            f"read_point takes a Pyomo model or a dict by name, not {type(source).__name__}."
        )
    flat = np.array(values, float)
    if (missing := np.isnan(flat)).any():
        raise ValueError(
            f"The point lacks {missing.sum():,} of {len(flat):,} values, such as that of "
            f"{names[missing.argmax()]!r}."
        )
    return declared.columns.split(flat)
