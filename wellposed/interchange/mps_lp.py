"""The .mps and .lp formats, as HiGHS reads and writes them, with nothing left out."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed.interchange import spelling
from wellposed.interchange.listing import TRUNCATED, Listing, chosen_objective

# The widest range of coefficients that HiGHS can be made to keep. It warns of one that it drops.
_OPTIONS = {
    "log_to_console": False,
    "small_matrix_value": 1e-12,
    "large_matrix_value": np.inf,
    "infinite_cost": np.inf,
}
# Every other warning of the parsers says that a part of the file was left out or changed.
_HARMLESS = re.compile("coefficients are summed|with spaces")
_INFINITE = 1e20  # HiGHS, CPLEX and Gurobi take a bound of this size for none.
_LONGEST_NAME = 255
_KINDS = {
    "kInteger": "integer",
    "kSemiContinuous": "semi-continuous",
    "kSemiInteger": "semi-integer",
}


class _Session:
    """A silent HiGHS, whose warnings are errors."""

    def __init__(self) -> None:
        import highspy

        self.highspy, self.highs = highspy, highspy.Highs()
        for option, value in _OPTIONS.items():
            self.highs.setOptionValue(option, value)
        self._log = log = list[str]()
        self.highs.cbLogging.subscribe(lambda event: log.append(event.message.strip()))

    def complaint(self, status: Any) -> str | None:
        """What has gone wrong so far, if anything."""
        lines = [line for line in self._log if line.startswith(("ERROR:", "WARNING:"))]
        if status != self.highspy.HighsStatus.kError:
            lines = [line for line in lines if not _HARMLESS.search(line)]
            if not lines:
                return None
        said = [line.partition(":")[2].strip() for line in lines if "Parser error" not in line]
        return "\n".join(said[:3]) or "it gives no reason"


def _parsed(text: str, path: Path, suffix: str) -> Any:
    """HiGHS's model of a text. It reads only files, and tells their format by the suffix."""
    session = _Session()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model{suffix}")
        copy.write_text(text, "utf-8")
        if complaint := session.complaint(session.highs.readModel(str(copy))):
            complaint = complaint.replace(str(copy), path.name)
            raise ValueError(f"HiGHS's parser cannot read all of it: {complaint}")
    model = session.highs.getModel()
    if text[2:].startswith(spelling.NOTICE):
        lp = model.lp_
        lp.col_names_ = list(map(spelling.decode, lp.col_names_))
        lp.row_names_ = list(map(spelling.decode, lp.row_names_))
    return model


def _listing(model: Any, maximize: bool, objective_name: str) -> Listing:
    lp, hessian = model.lp_, model.hessian_
    n, m, stored = lp.num_col_, lp.num_row_, lp.a_matrix_
    quadratic = None
    if hessian.dim_:  # It holds the lower triangle.
        half = sp.csc_array((hessian.value_, hessian.index_, hessian.start_), (n, n))
        quadratic = sp.csr_array(half + sp.tril(half, -1).T)
    matrix = sp.csc_array((stored.value_, stored.index_, stored.start_), (m, n))
    lower, upper = np.array(lp.col_lower_), np.array(lp.col_upper_)
    kinds = np.array([kind.name for kind in lp.integrality_] or ["kContinuous"] * n)
    return Listing(
        maximize=maximize,
        cost=np.array(lp.col_cost_),
        offset=lp.offset_,
        matrix=sp.csr_array(matrix),
        row_lower=np.array(lp.row_lower_),
        row_upper=np.array(lp.row_upper_),
        lower=lower,
        upper=upper,
        start=np.clip(0.0, lower, upper),
        kinds={ours: kinds == theirs for theirs, ours in _KINDS.items()},
        column_names=lp.col_names_,
        row_names=[re.sub(r"^HiGHS_R(?=\d+$)", "row#", name) for name in lp.row_names_],
        objective_name=objective_name,
        quadratic=quadratic,
    )


def _text(content: bytes) -> str:
    try:
        return "\n".join(line.decode("utf-8-sig") for line in content.splitlines()) + "\n"
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text: see {error.object[:60]!r}") from None


def read_lp(path: Path, content: bytes, objective: str | int | None) -> Listing:
    """What a file in CPLEX's LP format holds."""
    text = _text(content)
    if not re.search(r"(?im)^[^\\\n]*\bend\b", text):
        raise ValueError(f"{TRUNCATED}, or is not in CPLEX's LP format: it lacks the keyword End")
    chosen_objective(objective, ["objective"])
    model = _parsed(text, path, ".lp")
    if not text[2:].startswith(spelling.NOTICE):
        _refuse_arithmetic(model.lp_.col_names_)
    return _listing(model, model.lp_.sense_.name == "kMaximize", "objective")


def _refuse_arithmetic(columns: list[str]) -> None:
    """Parentheses and slashes are letters in this format, so 2 (x + y) and x/2 make new names."""
    names = set(columns)
    for name in columns:
        bare = re.fullmatch(r"\((.+)\)|(.+)/[\d.]+", name)
        if name.count("(") != name.count(")") or (bare and (bare[1] or bare[2]) in names):
            raise ValueError(
                f"{name!r} would be the name of a variable. The LP format has no parentheses and "
                "no division: write each term as a number and a name, as in 0.5 x + 2 y"
            )


def _cut_setting(head: str, section: str) -> tuple[str, str | None]:
    """The head of a file without a section of one word, and that word."""
    found = re.search(rf"(?im)^[ \t]*{section}\s+(?:\*.*\s+)*(\S+)", head)
    return (head[: found.start()] + head[found.end() :], found[1]) if found else (head, None)


def read_mps(path: Path, content: bytes, objective: str | int | None) -> Listing:
    """What a file in fixed or free MPS format holds.

    The sense and the objective's row are settled here. Without a word, HiGHS minimizes after
    `OBJSENSE MAXIMIZE` on one line or PuLP's `*SENSE:Maximize`, and ignores OBJNAME.
    """
    text = _text(content)
    if not re.search(r"(?im)^[ \t]*ENDATA\b", text):
        raise ValueError(f"{TRUNCATED}, or is not in MPS format: it lacks the line ENDATA")
    rows = re.search(r"(?ims)^[ \t]*ROWS[ \t]*\n(.*?)^[ \t]*COLUMNS[ \t]*$", text)
    if not rows:
        raise ValueError("it is not in MPS format: it lacks the section ROWS or COLUMNS")
    head, sense = _cut_setting(text[: rows.start()], "OBJSENSE?")
    head, named = _cut_setting(head, "OBJNAME")
    if sense is None:
        sense = "MAX" if re.search(r"(?im)^\*SENSE:Max", head) else "MIN"
    if not re.fullmatch("(?i)(MAX|MIN)(IMI[SZ]E)?", sense):
        raise ValueError(f"OBJSENSE must be MAX or MIN, not {sense!r}")
    lines = rows[1].splitlines(keepends=True)
    free = [line for line in lines if line.split()[:1] == ["N"]]
    names = [line.strip()[1:].strip() for line in free] or ["objective"]
    # Unless told otherwise, the format takes the first free row for the objective.
    chosen = chosen_objective((named or 0) if objective is None else objective, names)
    if free:
        lines.remove(free[chosen])
        lines.insert(0, free[chosen])
    text = f"{head}ROWS\n{''.join(lines)}{text[rows.end(1) :]}"
    model = _parsed(text, path, ".mps")
    _refuse_stray_column(model.lp_, text)
    return _listing(model, sense.upper().startswith("MAX"), names[chosen])


def _refuse_stray_column(lp: Any, text: str) -> None:
    """HiGHS appends a column for a name that is misspelt in BOUNDS, so that its bound is lost."""
    parts = re.split(r"(?im)^[ \t]*BOUNDS[ \t]*$", text, maxsplit=1)
    if len(parts) == 2 and lp.num_col_ and not text[2:].startswith(spelling.NOTICE):
        last = lp.col_names_[-1]
        if not re.search(rf"(?m)^[ \t]*{re.escape(last)}[ \t]", parts[0]):
            raise ValueError(f"it names the column {last!r}, which COLUMNS lacks")


def _bounded_rows(listing: Listing, split: bool) -> list[tuple[Any, ...]]:
    """The position, name and bounds of each row that has any. A range can be `split` in two."""
    names, rows = listing.row_names or [], []
    taken = set(names)
    for k, row in enumerate(zip(names, listing.row_lower, listing.row_upper, strict=True)):
        name, low, high = row
        if split and -np.inf < low < high < np.inf:
            if taken & {f"{name}.lower", f"{name}.upper"}:
                raise ValueError(f"The two sides of {name!r} would take the name of another row.")
            rows += [(k, f"{name}.lower", low, np.inf), (k, f"{name}.upper", -np.inf, high)]
        elif np.isfinite([low, high]).any():
            rows.append((k, *row))
    return rows


def text_of(listing: Listing, name: str, suffix: str) -> str:
    """A listing with names and without nonlinear parts, as an .mps or .lp file."""
    session = _Session()
    highspy, highs = session.highspy, session.highs
    rows = _bounded_rows(listing, split=suffix == ".lp")
    kept, row_names, row_lower, row_upper = ([row[k] for row in rows] for k in range(4))
    bounds = np.abs(np.r_[listing.lower, listing.upper, row_lower, row_upper])
    if ((bounds >= _INFINITE) & np.isfinite(bounds)).any():
        raise ValueError(f"A bound of size {_INFINITE:g} or more would be infinite in {suffix}.")
    model, matrix = highspy.HighsModel(), sp.csc_array(listing.matrix[np.array(kept, int)])
    lp, kinds = model.lp_, highspy.HighsVarType
    lp.model_name_ = spelling.encode(name or "model")
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.col_names_ = columns = list(map(spelling.encode, listing.column_names or []))
    lp.row_names_ = list(map(spelling.encode, row_names))
    if len(longest := max(columns + lp.row_names_, key=len)) > _LONGEST_NAME:
        raise ValueError(f"{suffix} allows names of {_LONGEST_NAME} characters, unlike {longest}.")
    lp.sense_ = highspy.ObjSense.kMaximize if listing.maximize else highspy.ObjSense.kMinimize
    lp.col_cost_, lp.offset_ = listing.cost, listing.offset
    lp.col_lower_, lp.col_upper_ = listing.lower, listing.upper
    lp.row_lower_, lp.row_upper_ = row_lower, row_upper
    if (whole := listing.kinds["integer"]).any():
        lp.integrality_ = [kinds.kInteger if flag else kinds.kContinuous for flag in whole]
    matrix.eliminate_zeros()
    stored = lp.a_matrix_
    stored.start_, stored.index_, stored.value_ = matrix.indptr, matrix.indices, matrix.data
    if listing.quadratic is not None and listing.quadratic.count_nonzero():
        half, stored = sp.tril(listing.quadratic, format="csc"), model.hessian_
        half.eliminate_zeros()
        stored.dim_ = lp.num_col_
        stored.start_, stored.index_, stored.value_ = half.indptr, half.indices, half.data
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model{suffix}")
        complaint = session.complaint(highs.passModel(model))
        if complaint := complaint or session.complaint(highs.writeModel(str(path))):
            raise ValueError(f"HiGHS cannot write all of the model, so write .nl: {complaint}")
        text = path.read_text("utf-8")
    if suffix == ".mps":
        return f"* {spelling.NOTICE}\n{text}"
    # HiGHS states no default bounds, and so would lose a variable that appears nowhere else.
    idle = (listing.cost == 0) & (np.diff(matrix.indptr) == 0)
    idle &= (listing.lower == 0) & (listing.upper == np.inf)
    stated = "".join(f" {columns[k]} >= 0\n" for k in np.flatnonzero(idle))
    return f"\\ {spelling.NOTICE}\n" + text.replace("\nbounds\n", f"\nbounds\n{stated}")
