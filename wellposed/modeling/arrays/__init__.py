"""Expressions with NumPy's rules and pandas' labels, over CasADi's graphs."""

from wellposed.modeling.arrays import casadi_hooks, functions
from wellposed.modeling.arrays.array import Array

__all__ = ["Array", "casadi_hooks", "functions"]
