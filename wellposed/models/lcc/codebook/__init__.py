"""The anchors, for fixed codes."""
