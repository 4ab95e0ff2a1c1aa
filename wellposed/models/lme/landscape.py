"""Names of `wellposed.landscapes` that can also be imported from here."""

from wellposed.landscapes import Landscape, MergeTree, Samples, merge_tree

__all__ = ["Landscape", "MergeTree", "Samples", "merge_tree"]
