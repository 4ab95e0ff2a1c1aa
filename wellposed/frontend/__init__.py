"""Model and Solution as users hold them, with their displays and their files."""
