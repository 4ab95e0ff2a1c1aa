"""The tables of a MATPOWER case (format 2), read as text. No MATLAB code is run."""

import gzip
import io
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wellposed._types import Floats

MAX_BYTES = 200_000_000  # of text. The largest published case, of 78,484 buses, has a fifth of it.
# The least number of columns of each table.
_WIDTHS = {"bus": 13, "gen": 10, "branch": 11, "gencost": 4}
# Parts that would change the optimal power flow.
_UNSUPPORTED = {"dcline": "DC lines", "A": "extra constraints", "N": "extra costs"}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[Ii]nf)", re.ASCII)
_ASSIGNMENT = re.compile(r"mpc\.([\w.]+)\s*=[ \t]*(\[[^\]]*\]|\{[^}]*\}|[^;\n]*)")
_FRAME = re.compile(r"^[ \t]*(function\b.*|end|endfunction|return)[ \t;]*$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Case:
    """A network, with MATPOWER's columns and units."""

    base_mva: float
    bus: Floats
    gen: Floats
    branch: Floats
    gencost: Floats


def _text(path: Path) -> str:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    try:
        with (gzip.open if zipped else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"it is a damaged gzip file ({error})") from error
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    if b"\0" in data:
        raise ValueError("it is not UTF-8 text. Save it as that")
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
    if "%{" in text:
        text = re.sub(r"(?ms)^[ \t]*%\{[ \t]*$.*?^[ \t]*%\}[ \t]*$", "", text)
    # Quoted names go with the comments, since they may hold any character.
    text = re.sub(r"%.*|'[^'\n]*'", "", text)
    return re.sub(r"\.\.\..*\n", " ", text)


def _table(name: str, text: str) -> Floats:
    lines = text.strip("[]").replace(",", " ").replace(";", "\n").splitlines()
    if not (lines := [line for line in lines if line.strip()]):
        raise ValueError(f"mpc.{name} is empty")
    width = max(len(lines[0].split()), _WIDTHS.get(name, 1))
    with suppress(ValueError):
        table = np.loadtxt(lines, comments=None, ndmin=2)
        if table.shape[1] == width and not np.isnan(table).any():
            return table
    for number, row in enumerate(map(str.split, lines), 1):
        if len(row) != width:
            raise ValueError(f"row {number} of mpc.{name} has {len(row)} entries, not {width}")
        if odd := [word for word in row if not _NUMBER.fullmatch(word)]:
            raise ValueError(f"row {number} of mpc.{name} has {odd[0][:40]!r}, which is no number")
    raise ValueError(f"mpc.{name} is no table of numbers")


def _case(text: str) -> Case:
    parts = dict(_ASSIGNMENT.findall(text))
    if missing := [f"mpc.{name}" for name in ("baseMVA", *_WIDTHS) if name not in parts]:
        raise ValueError(f"it has no {', '.join(missing)}")
    if cut := [name for name, part in parts.items() if part.startswith("[") and "]" not in part]:
        raise ValueError(f"mpc.{cut[0]} is never closed by ']', so the file may be cut short")
    if code := _FRAME.sub("", _ASSIGNMENT.sub("", text)).strip("; \t\n"):
        raise ValueError(
            f"it has code, {code.splitlines()[0][:60]!r}, which may change the tables. "
            "Write it out with MATPOWER's savecase"
        )
    for name, what in _UNSUPPORTED.items():
        if parts.get(name, "").strip("[] \t\n"):
            raise ValueError(f"it has {what} (mpc.{name}), which are not supported")
    base = _table("baseMVA", parts["baseMVA"])
    if base.size != 1 or not 0 < base.item() < np.inf:
        raise ValueError("mpc.baseMVA must be one positive number")
    case = Case(base.item(), **{name: _table(name, parts[name]) for name in _WIDTHS})
    if (negative := case.branch[:, 5] < 0).any():
        raise ValueError(f"row {negative.argmax() + 1} of mpc.branch has a negative RATE_A")
    return case


def read_case(path: str | os.PathLike[str]) -> Case:
    """The case in a `.m` file, which may be compressed with gzip."""
    try:
        return _case(_text(Path(path)))
    except ValueError as error:
        raise ValueError(f"Cannot read {os.fspath(path)!r} as a MATPOWER case: {error}.") from error
