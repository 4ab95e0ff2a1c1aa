"""The codes of points, for fixed anchors."""
