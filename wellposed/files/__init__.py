"""Tables in, saved models in and out."""
