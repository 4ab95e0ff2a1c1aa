"""The .mps and .lp formats, as HiGHS parses them, held to what the file says."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed.modeling.interchange.listing import TRUNCATED, Listing, chosen_objective

# The widest range of coefficients that HiGHS can be made to keep. It warns of one that it drops.
_OPTIONS = {
    "log_to_console": False,
    "small_matrix_value": 1e-12,
    "large_matrix_value": np.inf,
    "infinite_cost": np.inf,
}
# Every other warning of the parsers says that a part of the file was left out or changed.
_HARMLESS = re.compile("coefficients are summed|with spaces")
_KINDS = {
    "kInteger": "integer",
    "kSemiContinuous": "semi-continuous",
    "kSemiInteger": "semi-integer",
}


def _parsed(text: str, path: Path, suffix: str) -> Any:
    """HiGHS's model of a text. It reads only files, and tells their format by the suffix."""
    import highspy

    highs = highspy.Highs()
    for option, value in _OPTIONS.items():
        highs.setOptionValue(option, value)
    log: list[str] = []
    highs.cbLogging.subscribe(lambda event: log.append(event.message.strip()))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model{suffix}")
        copy.write_text(text, "utf-8")
        status = highs.readModel(str(copy))
    complaints = [line for line in log if line.startswith(("ERROR:", "WARNING:"))]
    if status != highspy.HighsStatus.kError:
        complaints = [line for line in complaints if not _HARMLESS.search(line)]
        if not complaints:
            return highs.getModel()
    said = [line.partition(":")[2].strip() for line in complaints if "Parser error" not in line]
    message = "\n".join(said[:3]).replace(str(copy), path.name)
    raise ValueError(f"HiGHS's parser cannot read all of it: {message}")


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
    return _listing(model, model.lp_.sense_.name == "kMaximize", "objective")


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
    return _listing(_parsed(text, path, ".mps"), sense.upper().startswith("MAX"), names[chosen])
