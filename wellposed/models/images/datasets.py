"""The readers of labelled photos, under the package where users look for them."""

from wellposed.files.image_folders import read_folder, read_voc

__all__ = ["read_folder", "read_voc"]
