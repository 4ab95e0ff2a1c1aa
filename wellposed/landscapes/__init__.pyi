from .graph import MergeTree as MergeTree
from .graph import merge_tree as merge_tree
from .landscape import Landscape as Landscape
from .landscape import Samples as Samples
