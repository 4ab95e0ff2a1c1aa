"""What the two routes to Ipopt share: its options and its statuses."""

import numpy as np

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import acceptance
from wellposed.solvers.run import Options, Run
from wellposed.solvers.traits import Traits

# Ipopt's ApplicationReturnStatus, by number.
NAMES = {
    0: "Solve_Succeeded",
    1: "Solved_To_Acceptable_Level",
    2: "Infeasible_Problem_Detected",
    3: "Search_Direction_Becomes_Too_Small",
    4: "Diverging_Iterates",
    5: "User_Requested_Stop",
    6: "Feasible_Point_Found",
    -1: "Maximum_Iterations_Exceeded",
    -2: "Restoration_Failed",
    -3: "Error_In_Step_Computation",
    -4: "Maximum_CpuTime_Exceeded",
    -5: "Maximum_WallTime_Exceeded",
    -10: "Not_Enough_Degrees_Of_Freedom",
    -11: "Invalid_Problem_Definition",
    -12: "Invalid_Option",
    -13: "Invalid_Number_Detected",
}
_STATUS = {
    0: Status.CONVERGED,
    1: Status.CONVERGED,
    6: Status.CONVERGED,
    2: Status.LOCALLY_INFEASIBLE,
    4: Status.UNBOUNDED,
    -1: Status.ITERATION_LIMIT,
    -4: Status.TIME_LIMIT,
    -5: Status.TIME_LIMIT,
    -13: Status.EVALUATION_ERROR,
}
_BY_NAME = {NAMES[code]: status for code, status in _STATUS.items()}


# By default Ipopt ignores given multipliers, and pushes the start well inside the bounds.
_WARM = {
    "warm_start_init_point": "yes",
    "warm_start_bound_push": 1e-9,
    "warm_start_bound_frac": 1e-9,
    "warm_start_slack_bound_push": 1e-9,
    "warm_start_slack_bound_frac": 1e-9,
    "warm_start_mult_bound_push": 1e-9,
    # Larger values cost an iteration after a small change, and are no surer after a large one.
    "mu_init": 1e-6,
}


# A row is dense from this length, if that is also this many times the mean.
_LONG, _LONGER = 2000, 100
_EXPLODED = 1e12  # a multiplier that no ordinary model needs


def _has_dense_row(problem: Problem, run: Run) -> bool:
    """Whether a row or a column of the Jacobian is far longer than the others."""
    if max(problem.n, problem.m) < _LONG:
        return False
    with run.building():
        lengths = np.concatenate([*map(np.bincount, problem.functions.jacobian_pattern), [0]])
    return bool(lengths.max() >= max(_LONG, _LONGER * lengths.mean()))


def options(problem: Problem, run: Run) -> Options:
    """Ipopt's options for this run."""
    ours = {
        "print_level": 5 if run.verbose else 0,
        "sb": "yes",
        "tol": run.tol,
        "max_iter": run.iteration_limit(),
        "hessian_approximation": run.hessian,
        # By default Ipopt steps a little outside the bounds, where x**1.5 or log(x) is NaN.
        "bound_relax_factor": 0.0,
        # `tol` applies after scaling by the gradients at the start, which can be far too lenient.
        "dual_inf_tol": acceptance(run.tol) / 2,
        "constr_viol_tol": acceptance(run.tol) / 2,
        "compl_inf_tol": acceptance(run.tol) / 2,
        # A NaN that reaches the linear solver can crash it.
        "check_derivatives_for_naninf": "yes",
        # MUMPS scales each matrix as it factorizes it. Its default keeps a scaling made for the
        # first one, which can make later factorizations many times slower.
        "mumps_permuting_scaling": 0,
        "mumps_scaling": 7,
        # It saves a back-solve an iteration, and still refines a step whose residual is poor.
        "min_refinement_steps": 0,
        # Units that were chosen for it are better than those that it would choose.
        "nlp_scaling_method": "none" if run.rescaled else "gradient-based",
        "option_file_name": "",  # or it obeys any ipopt.opt in the working folder
    }
    if _has_dense_row(problem, run):
        ours["mumps_pivot_order"] = 6  # QAMD. The default ordering grows faster than the row.
    return ours | ({} if problem.multipliers is None else _WARM) | run.options


def _remedy(problem: Problem, found: Result) -> tuple[str, Options] | None:
    """Rounding can hide that equalities are dependent. This option regularizes them regardless."""
    if found.y is None or found.status not in (Status.CONVERGED, Status.FAILED):
        return None
    if np.count_nonzero(np.abs(found.y[problem.row_lower == problem.row_upper]) > _EXPLODED) < 2:
        return None
    why = "its multipliers exploded, so it ran again with the equalities regularized"
    return why, {"perturb_always_cd": "yes"}


TRAITS = Traits(warm_duals=True, infinity=1e19, needs_freedom=True, remedy=_remedy)


def status(name: str, run: Run) -> Status:
    """Our status for one of Ipopt's."""
    if name == "Invalid_Option":
        raise ValueError(f"Ipopt cannot run with the options {run.options}.")
    return _BY_NAME.get(name, Status.FAILED)
