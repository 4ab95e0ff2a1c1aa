"""A model's named parts, frozen, and their translation to the standard form."""
