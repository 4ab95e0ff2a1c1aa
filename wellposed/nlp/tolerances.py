"""Every threshold of a status or a verdict, with its reason.

All are ratios, so none depends on a model's units. A move is measured against each variable's size,
a row against its own terms, and curvature against a Hessian that is equilibrated to entries of 1.
"""

# --- What counts as converged ---

# The largest residual of an answer, unless the caller asks for less. Solvers aim 100 times lower.
TOLERANCE = 1e-6
# Solvers leave noise in the multipliers of this share of the tolerance, relative to the largest
# force among the variables that rows tie together. A variable with no force of its own needs it.
SHARED_FORCE = 1e-2
# Pulls that cancel count up to this many times the objective's own. Without a cap, huge
# multipliers on dependent rows would excuse any gradient.
CANCELLING = 1e3
# Curvature excuses this share of the tolerance unseen. Past it the Newton step decides, since a
# small residual says little about an ill-conditioned model.
STIFF = 1e-6
# A violation below this share of the tolerance is not searched for a repair after a solve.
SLIGHT = 1e-4
# A solver goes on until it is this far inside the audit's limits, which leaves room for a flat
# optimum: there one Newton step covers only a part of the way.
MARGIN = 0.1
# In rescaled units the error is made this large, which is 1e4 times a solver's usual tolerance.
VISIBLE = 1e-4


def acceptance(tol: float) -> float:
    """The tolerance for a solver's `tol`, which solvers measure in different ways."""
    return max(TOLERANCE, min(100 * tol, tol**0.5))


def reach(tolerance: float) -> float:
    """How far away an optimum may lie. A move this long changes a minimum by the tolerance."""
    return float(tolerance**0.5)


def shortfall(tolerance: float) -> float:
    """The share of an optimal value that may still be gained: each active row adds to it."""
    return min(100 * tolerance, reach(tolerance))


# --- Rounding ---

# The error of a short sum, relative to its terms: about ten units in the last place.
ROUNDING = 2e-15
# The error of a nonlinear row, whose inner terms cannot be seen.
HIDDEN_ROUNDING = 1e-12
# A signal is believed from this many times the noise that was measured or estimated.
CLEAR = 30.0
# From this many times the noise it is not believed yet, but forbids a claim that there is none.
DOUBT = 3.0
# A step or a violation this small is not worth another factorization.
EXACT = 1e-11
# Equilibrated curvature below this may be rounding error, and decides nothing.
FLAT = 1e-11
# A flat direction is off by up to rounding over FLAT, which gives it this much false curvature.
STRAIGHT = ROUNDING**2 / FLAT
# Beside a flat optimum, rounding leaves curvature up to this. It is tried as flat after FLAT.
SOFT = 1e-6
# Equilibrated rows are dependent if a singular value is below this.
DEPENDENT = 1e-8
# Sparse factors shift the rows' block by this. Any less would drown in the pivots' rounding.
ROW_SHIFT = 1e-13
# Divisors below this count as zero. Its square does not underflow.
TINY = 1e-150

# --- Experiments on the model, in units of the variables' sizes ---

# A move that is well above rounding and well below any tolerance.
PROBE = 1e-7
# A move that shows the curvature around a flat point, and stays in its surroundings.
WIDE = 0.1
# No step longer than this says anything about the point that it started from.
LOCAL = 0.3
# A linearization is asked about moves up to this long, and a flat valley is followed this far.
HORIZON = 1e3
# An iteration that shrinks its step by less than this factor is not converging as Newton's does.
CONTRACTION = 0.2
# A variable or an objective this many times its size has diverged: its start is lost to rounding.
DIVERGED = 1e15
# People write this, and more, for "no bound". Such a bound holds, but tells nothing of a size.
NO_BOUND = 1e19
# A linear model whose numbers lie in this range suits a solver's absolute tolerances as it is.
ORDINARY = 1e-3, 1e5

# --- Integers and bounds ---

# A number this close to a whole one is taken for it, as in every mixed-integer solver.
WHOLE = 1e-6
# A relative gap this small is closed. Solvers aim 100 times lower, but their bounds and points are
# off by their tolerance times the multipliers.
CLOSED = 1e-4

# --- Large offsets ---

# A linear row's constant that is this small beside its terms, as a duration is beside two dates,
# tells what matters in that row. Below the first figure it may itself be rounding error.
OFFSET = 1e-10, 1e-4

# --- Differential equations ---

# An integrator may depart from a state by this share of its size on one interval. That is the error
# between the nodes; the one at the interval's end, which is passed on, is far smaller.
MESH = 1e-5
# A constraint may be violated by this share of its size between the nodes. Where it becomes active,
# that falls only with the square of the width.
BETWEEN_NODES = 1e-4
# The objective has settled if halving the intervals changes it by this share. No more is then left.
SETTLED = 5e-6

# --- Remarks ---

# Magnitudes further apart than this strain a solver's absolute tolerances.
SPREAD = 1e6
