"""How the terms and constraints of LME are typeset: in the notation of the paper."""

from wellposed.frontend.model import Model

_EACH_MINIMUM = r"\quad \text{at each minimum } z^*_a"

_LATEX = {
    "fit": r"\tfrac{1}{n} \lVert K_z \alpha - f \rVert^2",
    "smoothness": r"\lambda \operatorname{tr}(\beta^\top K_x L K_x \beta)",
    "ridge": r"\mu \lVert w - w_0 \rVert^2 + \nu \lVert \alpha - \alpha_0 \rVert^2",
    "drift": r"\tfrac{1}{n} \lVert P (w - w_0) \rVert^2",
    "embedding": r"z = K_x \beta = P w",
    "neighbours": r"(V - U) K_z \alpha \ge -\delta",
    "stationarity": r"\nabla g(z^*_a) = 0" + _EACH_MINIMUM,
    "separation": r"\lVert z^*_a - z^*_b \rVert^2 \ge \rho",
    "curvature": r"\nabla^2 g(z^*_a) \succeq \kappa_a I",
    "heights": r"g(z^*_a) = f^*_a",
    "positions": r"z^*_a = \bar z_a",
    "basins": r"\ell_a \le z_j - z^*_a \le u_a \quad \text{for each neighbour } j \text{ of } a",
    "slopes": r"d_i^\top \nabla g(t_i) \ge s_i \quad \text{at each probe } t_i",
    "ceiling": r"g(b_a) \le \max f \quad \text{at each peak } b_a",
    "barriers": r"g(b_a) = h_a \quad \text{at each peak } b_a",
    "peaks": r"\nabla g(b_a) = 0",
    "hollow": r"\alpha \le 0",
}

IN_WELLS = {
    "smoothness": r"\lambda \operatorname{tr}(Z^\top L Z)",
    "levels": r"u = K_x \beta = P w",
    "embedding": r"z_j = z^*_a + d_j \, s(u_j) \quad \text{for each neighbour } j \text{ of } a",
}

AS_PRINTED = {
    "fit": r"\lVert K_z \alpha - f \rVert^2",
    "neighbours": r"(V - U) K_z \alpha \ge 0",
    "stationarity": r"\lVert \nabla g(z^*_a) \rVert^2 \le \epsilon" + _EACH_MINIMUM,
}


def typeset(model: Model, changes: dict[str, str]) -> Model:
    """Give each of the model's terms and constraints its LaTeX, and return the model."""
    for name, latex in (_LATEX | changes).items():
        if name in model.terms or name in model.constraints:
            model.set_latex(name, latex)
    return model
