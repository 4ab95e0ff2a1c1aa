"""The names of what flows between the layers."""

from typing import TypeAlias

import casadi as ca
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Expression: TypeAlias = ca.MX | ca.SX
SparseMatrix: TypeAlias = sp.csr_array | sp.csc_array
