"""Copies that skip a constructor, whose checks or set-up would cost more than the copy's use."""

from typing import TypeVar

Thing = TypeVar("Thing")


def altered(thing: Thing, *stale: str, **attributes: object) -> Thing:
    """A shallow copy with these attributes, and without the cached properties named as `stale`."""
    twin = object.__new__(type(thing))
    vars(twin).update(vars(thing), **attributes)
    for name in stale:
        vars(twin).pop(name, None)
    return twin
