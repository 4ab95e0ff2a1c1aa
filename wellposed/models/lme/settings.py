"""The choices that a user makes for a fit, checked."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real

import numpy as np

from wellposed.models.lme.samples import LabelledSamples

MAX_CENTRES = 500  # with the samples as centres, an iteration costs n cubed
_AUTO_CENTRES = 100


@dataclass(eq=False, repr=False)
class Settings:
    """The parameters of `LME`."""

    n_components: int = 1
    _: KW_ONLY
    centres: str = "auto"
    embedding: str = "auto"
    extra_minima: bool = False
    barriers: bool | str = "auto"
    max_minima: int | None = None
    solver: str = "ipopt"
    sigma_x: float | None = None
    ridge: float | None = None
    smoothness: float = 1e-3
    random_state: int | None = 0

    def checked(self) -> Settings:
        """Return a copy of the parameters, or raise if one is wrong."""
        choices: dict[str, tuple[object, ...]] = {
            "n_components": (1, 2),
            "centres": ("auto", "samples", "grid"),
            "embedding": ("auto", "basins", "kernel", "linear"),
            "extra_minima": (False, True),
            "barriers": ("auto", False, True),
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}")
        for name, kind in {"max_minima": Integral, "sigma_x": Real, "ridge": Real}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and 0 < float(value) < np.inf):
                word = "integer" if kind is Integral else "number"
                raise ValueError(f"{name} must be None or a positive {word}, not {value!r}")
        if not (isinstance(self.smoothness, Real) and 0 <= self.smoothness < np.inf):
            raise ValueError(f"smoothness must be a number from 0 up, not {self.smoothness!r}")
        if self.at_passes and (self.n_components == 2 or self.embedding == "linear"):
            raise ValueError(
                "barriers=True needs n_components=1, and an embedding that is not linear"
            )
        if self.embedding == "basins" and (self.extra_minima or self.centres == "samples"):
            raise ValueError('extra_minima=True and centres="samples" need embedding="kernel"')
        if self.embedding == "linear" and (self.sigma_x or self.ridge):
            raise ValueError('embedding="linear" has no kernel, so it takes no sigma_x or ridge')
        return Settings(**{field.name: getattr(self, field.name) for field in fields(self)})

    @property
    def map(self) -> str:
        """The embedding, with "auto" decided."""
        smooth = self.centres != "auto" or self.extra_minima
        return self.embedding if self.embedding != "auto" else "kernel" if smooth else "basins"

    @property
    def at_passes(self) -> bool:
        """`barriers`, with "auto" decided. Extra minima would put peaks where f has no pass."""
        applies = self.n_components == 1 and self.map != "linear" and not self.extra_minima
        return applies if self.barriers == "auto" else bool(self.barriers)

    def on_grid(self, samples: LabelledSamples) -> bool:
        """Whether g's kernels go on a grid for these `samples`."""
        n = len(samples.f)
        if self.centres == "samples" and n > MAX_CENTRES:
            raise ValueError(
                f'centres="samples" takes at most {MAX_CENTRES} samples, not {n}; use "grid"'
            )
        if self.centres != "auto":
            return self.centres == "grid"
        plain = self.n_components == 1 and self.map == "kernel" and not self.at_passes
        return not (plain and 12 * len(samples.minima) <= n <= _AUTO_CENTRES)
