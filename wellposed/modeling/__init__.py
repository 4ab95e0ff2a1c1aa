"""Declaring a model with arrays and labels, and reading an answer in the same terms."""
