from .landscape import Landscape as Landscape
from .samples import Samples as Samples
