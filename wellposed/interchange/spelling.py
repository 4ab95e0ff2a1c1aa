"""The names of a model's entries, and their reversible spelling where a format forbids them."""

from __future__ import annotations

import re
from collections import Counter
from urllib.parse import quote, unquote

import numpy as np

from wellposed.declaration.layout import Layout
from wellposed.declaration.parts import Parts

# The first line of a file whose names are spelled so. A comment sign goes before it.
NOTICE = "wellposed percent-encodes names, and writes x[a, b] as x(a,b)"
_SWAPS = {"%5B": "(", "%5D": ")", "%2C%20": ","}
# An LP file would take these for a number or a keyword, and an MPS file for a section.
_MISTAKEN = re.compile(
    r"(?i)[\d.]|e[\de]|inf|nan|(e|m(in|ax)(imum|imi[sz]e)?|s\.?t\.?|subject|such|bounds?|free|end"
    r"|bin(ary|aries)?|gen(erals?)?|int(egers?)?|semis?|sos|name|rows|columns|rhs(_v)?|ranges?|endata"
    r"|objsense|objname|quadobj|qc?matrix|[qc]section|indicators|sets|lazy|user)$"
)


def entry_names(layout: Layout, what: str) -> list[str]:
    """Each entry's name, such as ship[Seattle, Chicago]. No two may be alike."""
    names = layout.labels(np.arange(layout.size))
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{count} {what} would be named {name!r}. Rename one, or its labels.")
    return names


def encode(name: str) -> str:
    """A name in letters, digits and _.~%(), that every reader takes."""
    spelled = quote(name, safe="").replace("-", "%2D")
    for code, sign in _SWAPS.items():
        spelled = spelled.replace(code, sign)
    return f"%{ord(spelled[0]):02X}{spelled[1:]}" if _MISTAKEN.match(spelled) else spelled


def decode(spelled: str) -> str:
    for code, sign in _SWAPS.items():
        spelled = spelled.replace(sign, code)
    return unquote(spelled)


def as_line(name: str) -> str:
    """A name as a line of a .row or .col file: itself, wherever a line can hold it."""
    return name if name.isprintable() and name == name.strip() else encode(name)


def objective_name(parts: Parts) -> str:
    """That of the only term, if there is only one."""
    return next(iter(parts.terms)) if len(parts.terms) == 1 else "objective"
