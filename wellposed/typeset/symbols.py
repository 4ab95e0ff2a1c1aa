"""Names and numbers in LaTeX, in a subset that pdfLaTeX, MathJax and KaTeX all take."""

import math
import re
import unicodedata

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = {name: rf"\{name}" for name in f"{_LOWER} {_UPPER}".split()}
_GREEK_LETTERS = {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('ambda', 'amda')}"
    ): macro
    for name, macro in _GREEK.items()
}
_GREEK |= _GREEK_LETTERS | {"lam": r"\lambda", "eps": r"\varepsilon", "ell": r"\ell"}

# Escaped in math mode, since MathJax shows the backslashes of escapes inside \text.
_ESCAPES = {sign: f"\\{sign}" for sign in "_%$#&{} "} | {
    sign: f"{{{sign}}}" for sign in "<>=+,.:;*"
}
_ESCAPES |= {"\\": r"\backslash{}", "~": r"{\sim}", "^": r"{\wedge}"}
_ESCAPES |= {sign: rf"\text{{{sign}}}" for sign in "-'`\""}
_ESCAPES |= {letter: f"{macro}{{}}" for letter, macro in _GREEK_LETTERS.items()}
_MAX_NAME = 60


def word(name: str) -> str:
    """A user's text, upright and exactly as typed."""
    name = unicodedata.normalize("NFC", name)
    name = name if len(name) <= _MAX_NAME else f"{name[:_MAX_NAME]}..."
    letters = (letter if letter.isprintable() else " " for letter in name)
    escaped = (_ESCAPES.get(c) or (c if c.isascii() else rf"\text{{{c}}}") for c in letters)
    return rf"\mathrm{{{''.join(escaped)}}}"


def symbol(name: str) -> str:
    """`alpha` as a Greek letter, `x1` with a subscript, and any other name as a word."""
    if match := re.fullmatch(r"([^\W\d_]+)([0-9]*)", name):
        stem, digits = match.groups()
        if stem in _GREEK or (len(stem) == 1 and stem.isascii()):
            return _GREEK.get(stem, stem) + (f"_{{{digits}}}" if digits else "")
    return word(name)


def decimal(value: float, digits: int = 6) -> str:
    """A number to so many significant digits."""
    if not math.isfinite(value):
        return word("NaN") if math.isnan(value) else r"\infty" if value > 0 else r"-\infty"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if not exponent:
        return mantissa
    factor = {"1": "", "-1": "-"}.get(mantissa, rf"{mantissa} \cdot ")
    return f"{factor}10^{{{int(exponent)}}}"
