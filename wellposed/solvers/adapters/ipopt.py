"""What the two routes to Ipopt share: its options, its linear solver and its statuses."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import acceptance
from wellposed.solvers.adapters import ipopt_ldl, qdldl_routines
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
# From this many inequalities on, each gap must fall to this share of `tol`, or to the last figure.
_MANY, _GAP, _LEAST_GAP = 500, 1e-4, 1e-12
_EXPLODED = 1e12  # a multiplier that no ordinary model needs

# Ipopt takes QDLDL for MA27, and would otherwise want HSL's scaling too.
# Its solutions are refined already, so Ipopt need not check them again.
_QDLDL = {"linear_solver": "ma27", "linear_system_scaling": "none", "fast_step_computation": "yes"}
# A run that stays this many iterations near the usual `tol` is left with rounding noise.
_USUAL_TOL, _NOISY = 1e-8, 4
# Options that choose or tune a linear solver, or change which of its rows are constraints.
_LINEAR = re.compile(r"linear_s|hsllib|mumps|ma\d\d|pardiso|spral|wsmp|fixed_var|dependency")
_FEWEST = 300  # variables and rows. Below that, calling Python costs more than MUMPS does.
_KEPT = 20_000  # Up to this size, its ordering is worth the memory that keeping it takes.
# QDLDL has no dense kernels. It loses past this many multiplications for each entry of its factor.
_DENSE = 100


def _has_dense_row(problem: Problem, run: Run) -> bool:
    """Whether a row or a column of the Jacobian is far longer than the others."""
    if max(problem.n, problem.m) < _LONG:
        return False
    with run.building():
        lengths = np.concatenate([*map(np.bincount, problem.functions.jacobian_pattern), [0]])
    return bool(lengths.max() >= max(_LONG, _LONGER * lengths.mean()))


def solve(problem: Problem, run: Run, library: str, call: Callable[[Options], Result]) -> Result:
    """Have `call` run the Ipopt that `library` is linked with, on the better linear solver."""
    settings, session = options(problem, run), None
    usual = "ma27" if ipopt_ldl.has_hsl(library) else "mumps"
    worth = usual == "mumps" and problem.n + problem.m >= _FEWEST and qdldl_routines.library()
    if worth and not any(map(_LINEAR.match, run.options)) and ipopt_ldl.setter(library):
        with run.building():
            if qdldl_routines.work(problem, settings["hessian_approximation"] == "exact") <= _DENSE:
                soon = {"acceptable_iter": _NOISY} if settings["tol"] >= _USUAL_TOL else {}
                # It is taken out while in use, since a callback may solve the same model.
                session = ipopt_ldl.Session(problem.m, problem.functions.cache.pop("qdldl", None))
                settings = _QDLDL | soon | settings
    with ipopt_ldl.serving(library, session):
        found = call(settings)
    if session is None:
        return replace(found, linear_solver=str(settings.get("linear_solver", usual)))
    if problem.n + problem.m <= _KEPT:
        problem.functions.cache["qdldl"] = session.system
    if session.gave_up and found.status is not Status.CONVERGED:
        found = Result(run.last_point(problem.x0), Status.FAILED, "QDLDL lost its accuracy")
    return replace(found, linear_solver="qdldl")


def _small_barrier(problem: Problem, run: Run) -> Options:
    """Each inequality keeps a gap of the last barrier parameter, so many need a smaller one.

    Their gaps add up, and some then leave it open whether they are active. Going on costs a few
    iterations. The barrier falls a little faster, or it would pause where rounding can jam it.
    """
    # This tolerance is not scaled as the objective is, which Ipopt brings down to slopes of 100.
    with run.building():
        slope = 0 if run.rescaled else np.nan_to_num(np.abs(problem.gradient(problem.x0)).max())
    gap = _GAP * run.tol * 10 ** np.ceil(np.log10(max(slope / 100, 1)))
    gap = float(np.clip(gap, _LEAST_GAP, acceptance(run.tol) / 2))
    return {
        "compl_inf_tol": gap,
        "acceptable_compl_inf_tol": 100 * gap,
        "mu_superlinear_decrease_power": 1.6,
    }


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
        "mumps_scaling": 7,
        # It saves a back-solve an iteration, and still refines a step whose residual is poor.
        "min_refinement_steps": 0,
        # Units that were chosen for it are better than those that it would choose.
        "nlp_scaling_method": "none" if run.rescaled else "gradient-based",
        "option_file_name": "",  # or it obeys any ipopt.opt in the working folder
    }
    lower, upper = problem.all_bounds()
    if np.count_nonzero((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))) >= _MANY:
        # An estimate of the rows' multipliers would only balance those guessed for the bounds.
        ours["constr_mult_init_max"] = 0.0
        if not run.options.keys() & {"tol", "compl_inf_tol"}:
            ours |= _small_barrier(problem, run)
    if problem.n + problem.m < _FEWEST:
        ours["mumps_permuting_scaling"] = 0  # Pairing the pivots pays only where the factors fill.
    if _has_dense_row(problem, run):
        ours["mumps_pivot_order"] = 6  # QAMD. The default ordering grows faster than the row.
    return ours | ({} if problem.multipliers is None else _WARM) | run.options


def _remedy(problem: Problem, found: Result) -> tuple[str, Options] | None:
    """Pivoting, or for dependent equalities that rounding hides, to regularize them regardless."""
    lost = found.status in (Status.FAILED, Status.LOCALLY_INFEASIBLE, Status.ITERATION_LIMIT)
    if found.linear_solver == "qdldl" and lost:
        return "it found no optimum with QDLDL, so it ran again with MUMPS", {
            "linear_solver": "mumps"
        }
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
