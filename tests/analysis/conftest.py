import pytest

import wellposed as wp


@pytest.fixture
def model():
    """`model(objective, *constraints, n=shape, **bounds)`: x, and constraints c0, c1, ..."""

    def build(objective, *constraints, n=(), **options):
        m = wp.Model("test")
        x = m.variable("x", n, **options)
        m.minimize(objective(x))
        for i, constraint in enumerate(constraints):
            m.constraint(f"c{i}", constraint(x))
        return m

    return build
