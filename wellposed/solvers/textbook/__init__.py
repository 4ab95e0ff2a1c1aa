"""Classical methods, written to be read: penalty, augmented Lagrangian and barrier."""
