"""The table of operations: one record for each function that an expression can apply."""

from wellposed.expressions.operations import builtin, special  # noqa: F401 (They fill the table.)
from wellposed.expressions.operations.table import (
    BY_NAME,
    BY_UFUNC,
    TABLE,
    Operation,
    define,
    is_a,
    operation_at,
)

__all__ = ["BY_NAME", "BY_UFUNC", "TABLE", "Operation", "define", "is_a", "operation_at"]
