"""Read .lp files, and write those and .mps files, through HiGHS and with nothing left out."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed.interchange import spelling
from wellposed.interchange.listing import INFINITE, TRUNCATED, Listing, chosen_objective, decoded

# The widest range of coefficients that HiGHS can be made to keep. It warns of one that it drops.
_OPTIONS = {
    "log_to_console": False,
    "small_matrix_value": 1e-12,
    "large_matrix_value": np.inf,
    "infinite_cost": np.inf,
}
# Every other warning of the parsers says that a part of the file was left out or changed.
_HARMLESS = re.compile("coefficients are summed")
_LONGEST_NAME = 255
_KINDS = {
    "kInteger": "integer",
    "kSemiContinuous": "semi-continuous",
    "kSemiInteger": "semi-integer",
}


_NAME = r"[^\s\[\]+\-*^<>=:\\]"  # one of a name's characters
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# A number, or a name with any indices in brackets, as Gurobi and SCIP write it.
_TOKEN = re.compile(rf"{_NUMBER}|({_NAME}+(?:\[[^\s\[\]*^:]*\]{_NAME}*)*)")
# HiGHS stops at a bracket, and reads the start of "inflow" as a number.
_MISREAD = re.compile(r"(?i).*\[|nan|inf(?!(inity)?$)")
_KEYWORD = r"m(?:in|ax)(?:imum|imi[sz]e)?|s\.?t\.?|bounds?|free|end|semis?|sos"
_KEYWORD += r"|bin(?:ary|aries)?|gen(?:erals?)?|integers?"
_TERM = r"(?<![<>=])(?<![<>=] )[-+*]"  # the sign of a term, and not of a right-hand side
_KEYWORD_AS_NAME = re.compile(rf"(?i){_TERM}[ \t]*(?:{_NUMBER}[ \t]*)?({_KEYWORD})(?!{_NAME}|\[)")
_OBJECTIVE = re.compile(r"(?i)\s*m(?:in|ax)[a-z]*\s+([^\s:]+)\s*:")
_UNREAD = re.compile(r"(?im)^[ \t]*(user cuts|general constraints|pwlobj|scenario)[ \t]*$")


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


def read_lp(path: Path, content: bytes, objective: str | int | None) -> Listing:
    """What a file in CPLEX's LP format holds."""
    text = decoded(content)
    spelled, text = text[2:].startswith(spelling.NOTICE), re.sub(r"\\.*", "", text)
    if not re.search(r"(?i)\bend\b", text):
        raise ValueError(f"{TRUNCATED}, or is not in CPLEX's LP format: it lacks the keyword End")
    if found := _UNREAD.search(text):
        raise ValueError(f"the section {found[1]} is not supported")
    if found := _KEYWORD_AS_NAME.search(text):
        raise ValueError(f"{found[1]!r} is a keyword of the LP format: rename that variable")
    goal = found[1] if (found := _OBJECTIVE.match(text)) and not spelled else "objective"
    chosen_objective(objective, [goal])
    text = re.sub(r"(?im)^[ \t]*lazy constraints[ \t]*$", "", text)  # They hold as all others do.
    aliases: dict[str, str] = {}

    def alias(token: re.Match[str]) -> str:
        if not (token[1] and _MISREAD.match(token[1])):
            return token[0]
        return " " + aliases.setdefault(token[1], f"wellposed#{len(aliases)}")

    session = _Session()
    with tempfile.TemporaryDirectory() as folder:  # HiGHS reads only files.
        copy = Path(folder, "model.lp")
        copy.write_text(_TOKEN.sub(alias, text), "utf-8")
        if complaint := session.complaint(session.highs.readModel(str(copy))):
            complaint = complaint.replace(str(copy), path.name)
            raise ValueError(f"HiGHS's parser cannot read all of it: {complaint}")
    model, names = session.highs.getModel(), {short: name for name, short in aliases.items()}
    lp, name_of = model.lp_, spelling.decode if spelled else str
    lp.col_names_ = [name_of(names.get(name, name)) for name in lp.col_names_]
    lp.row_names_ = [name_of(names.get(name, name)) for name in lp.row_names_]
    if not spelled:
        _refuse_arithmetic(lp.col_names_)
    return _listing(model, lp.sense_.name == "kMaximize", goal)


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
    if ((bounds >= INFINITE) & np.isfinite(bounds)).any():
        raise ValueError(f"A bound of size {INFINITE:g} or more would be infinite in {suffix}.")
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
