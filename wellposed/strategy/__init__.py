"""The loop of attempts, and the plans that it follows."""
