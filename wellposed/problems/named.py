"""The ready-made models, by name."""

import difflib
import re
from collections.abc import Callable
from functools import partial

from wellposed.frontend.model import Model
from wellposed.problems import optimal_control, teaching
from wellposed.problems.hock_schittkowski import OPTIMA, hs


def _lme_camel() -> Model:
    # Imported here, since LME loads scikit-learn and the other problems need none of it.
    from wellposed.models.lme.estimator import LME
    from wellposed.problems.landscapes import camel

    return LME().formulate(camel())


_BUILDERS: dict[str, Callable[[], Model]] = {
    "tin-can": teaching.tin_can,
    "portfolio": teaching.portfolio,
    "hanging-chain": teaching.hanging_chain,
    "rocket-car": teaching.rocket_car,
    "circle-packing": teaching.circle_packing,
    "brachistochrone": optimal_control.brachistochrone,
    "bryson-denham": optimal_control.bryson_denham,
    "hypersensitive": optimal_control.hypersensitive,
    "orbit-raising": optimal_control.orbit_raising,
    "goddard": optimal_control.goddard,
    "van-der-pol": optimal_control.van_der_pol,
    "catalyst-mixing": optimal_control.catalyst_mixing,
    "robot-arm": optimal_control.robot_arm,
    "hang-glider": optimal_control.hang_glider,
    "shuttle": optimal_control.shuttle,
    "lme-camel": _lme_camel,
    **{f"hs{number:03d}": partial(hs, number) for number in OPTIMA},
}


def _spelling(name: str) -> str:
    words = re.sub(r"[\s_]+", "-", str(name).strip().lower())
    number = re.fullmatch(r"hs-?(\d{1,3})", words)
    return f"hs{int(number[1]):03d}" if number else words


def names() -> list[str]:
    """The names that `get` takes."""
    return list(_BUILDERS)


def get(name: str) -> Model:
    """The ready-made model `name` at its default size, such as 'hs71' or 'hanging-chain'."""
    if (builder := _BUILDERS.get(_spelling(name))) is None:
        close = difflib.get_close_matches(_spelling(name), _BUILDERS, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"Unknown problem {name!r}.{hint} Known: {', '.join(_BUILDERS)}.")
    return builder()


def published_optimum(name: str) -> float | None:
    """The optimal value that Hock and Schittkowski give for `name`; None for other problems."""
    return {f"hs{number:03d}": value for number, value in OPTIMA.items()}.get(_spelling(name))
