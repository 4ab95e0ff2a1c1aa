"""The structure of a model's equations: its degrees of freedom, and where they do not add up."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse import csgraph

from wellposed._display import Cells, Tabulated
from wellposed._interrupt import interruptible
from wellposed._types import Indices, Mask
from wellposed.analysis.wording import listing
from wellposed.declaration.labels import Values
from wellposed.frontend.display import count
from wellposed.frontend.model import Model
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import DEPENDENT
from wellposed.verify.linear_programs import equilibrated

MAX_RANKED = 2000  # linear equations, or variables in them: their rank is found densely


@dataclass(repr=False)
class Diagnosis(Tabulated):
    """What `diagnose` found. Names are those of entries, such as 'flow[2]'.

    Attributes:
        variables: The number of variables that are not fixed.
        equations: The number of equality constraints.
        degrees_of_freedom: The first less the second.
        underdetermined: The variables, and then the equations, of the part that has too few
            equations. An objective must choose these variables.
        overdetermined: The same of the part that has too many. Its equations conflict, or some
            follow from the others.
        dependent: The linear equations whose left sides follow from the others', or None if there
            are more than 2,000 to check. Counting cannot see these.
    """

    variables: int
    equations: int
    degrees_of_freedom: int
    underdetermined: list[str]
    overdetermined: list[str]
    dependent: list[str] | None
    title: str = ""

    def _table(self) -> tuple[list[str], Cells]:
        dependent = "too many to check" if self.dependent is None else listing(self.dependent)
        return [], [
            ["counts", f"{count(self.variables, 'variable')}, {count(self.equations, 'equation')}"],
            ["under-determined", listing(self.underdetermined) or "none"],
            ["over-determined", listing(self.overdetermined) or "none"],
            ["dependent linear equations", dependent or "none"],
        ]


def _incidence(problem: Problem, linear: Mask) -> sp.csr_array:
    """The coefficients of the linear rows, and 1 for each variable in another row."""
    matrix = sp.coo_array(problem.jacobian(problem.x0))
    matrix.data = np.where(linear[matrix.row], matrix.data, 1.0)
    matrix.eliminate_zeros()
    return sp.csr_array(matrix)


def _surplus(graph: sp.csr_array, partners: Indices) -> tuple[Mask, Mask]:
    """The rows and columns on alternating paths from the rows that a matching leaves out.

    `partners` has each column's row in a maximum matching, or -1.
    """
    size, (rows, columns) = graph.shape[0], graph.nonzero()
    matched, left_out = partners[columns] >= 0, np.setdiff1d(np.arange(size), partners)
    # One more node leads to every row that is left out.
    tails = np.append(rows[matched], np.full(len(left_out), size))
    heads = np.append(partners[columns[matched]], left_out)
    paths = sp.csr_array((np.ones(len(tails)), (tails, heads)), (size + 1, size + 1))
    reached = np.isin(np.arange(size), csgraph.breadth_first_order(paths, size, True, False))
    return reached, np.isin(np.arange(graph.shape[1]), columns[reached[rows]])


def _dependent(matrix: sp.csr_array) -> tuple[Mask | None, int]:
    """The rows that take part in a linear dependence, and how many of them add nothing."""
    matrix = matrix[:, np.unique(matrix.indices)]
    if max(matrix.shape) > MAX_RANKED:
        return None, 0
    if not matrix.nnz:
        return np.ones(matrix.shape[0], bool), matrix.shape[0]
    weights = scipy.linalg.null_space(equilibrated(matrix)[0].toarray().T, DEPENDENT)
    return np.asarray(np.linalg.norm(weights, axis=1) > np.sqrt(DEPENDENT)), weights.shape[1]


@interruptible()
def diagnose(model: Model, *, parameters: Values | None = None) -> Diagnosis:
    """Count the degrees of freedom, and find the parts with too few or too many equations.

    The parts are those of the Dulmage-Mendelsohn decomposition of the equality constraints and the
    variables that are not fixed. Nothing is solved, and inequalities play no part.

    Args:
        model: The model.
        parameters: Values of data, as for `Model.solve`. A coefficient of zero counts as none.

    >>> wp.diagnose(wp.problems.hs(71)).degrees_of_freedom  # 4 variables, 1 equality
    3
    """
    if not isinstance(model, Model):
        raise TypeError(f"diagnose takes a Model, not a {type(model).__name__}.")
    declared = model.declaration
    problem = declared.posed(parameters)
    rows = np.flatnonzero(problem.row_lower == problem.row_upper)
    columns = np.flatnonzero(problem.lower < problem.upper)
    linear = np.array(problem.functions.is_quadratic[1], bool)
    graph = _incidence(problem, linear)[rows][:, columns]
    if not np.isfinite(graph.data).all():
        raise ValueError(f"A coefficient of {model.name!r} is NaN or infinite.")
    row_of = csgraph.maximum_bipartite_matching(graph, "row")
    column_of = np.full(len(rows), -1)
    column_of[row_of[row_of >= 0]] = np.flatnonzero(row_of >= 0)
    over_rows, over_columns = _surplus(graph, row_of)
    under_columns, under_rows = _surplus(sp.csr_array(graph.T), column_of)
    (dependent, spare), freedom = _dependent(graph[linear[rows]]), len(columns) - len(rows)
    title = f"Diagnosis of {model.name!r}: {count(freedom, 'degree')} of freedom"
    if spare:
        title += f" by counting, but {freedom + spare} without {count(spare, 'dependent equation')}"
    return Diagnosis(
        len(columns),
        len(rows),
        freedom,
        declared.columns.labels(columns[under_columns]) + declared.rows.labels(rows[under_rows]),
        declared.columns.labels(columns[over_columns]) + declared.rows.labels(rows[over_rows]),
        None if dependent is None else declared.rows.labels(rows[linear[rows]][dependent]),
        title,
    )
