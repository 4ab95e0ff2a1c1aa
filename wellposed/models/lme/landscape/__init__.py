"""An objective on a box: the search for its minima, and the samples that LME needs."""

from wellposed.models.lme.landscape.landscape import Landscape
from wellposed.models.lme.landscape.samples import Samples

__all__ = ["Landscape", "Samples"]
