"""Every public callable says what its arguments are, and the examples in docstrings run."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import wellposed as wp

MODULES = [wp, wp.plots, wp.problems, wp.landscapes, wp.models.lme, wp.models.lcc, wp.models.images]
# Users get these from a call, and never make one.
RESULTS = re.compile(
    r"Audit|Attempt|Certificate|Comparison|Diagnosis|Front|History|Iterate|Optima|Residuals"
    r"|Sensitivity|Solution|ParameterSweep|Trajectory|Status|Verdict|.*Error|.*Warning"
)
WITH_EXAMPLES = """wp Model Model.continuous Model.data Model.constraint Model.solve Model.ode
    Solution.dual audit certify compare multistart sensitivity covariance sweep pareto diagnose read
    LME LCCRegressor Landscape"""


def public():
    found = {}
    for module in MODULES:
        for name in module.__all__:
            if callable(item := getattr(module, name)) and item not in found.values():
                found[f"{module.__name__}.{name}" if name in found else name] = item
                members = inspect.getmembers(item, inspect.isroutine) * inspect.isclass(item)
                for key, member in members:
                    ours = str(getattr(member, "__module__", "")).startswith("wellposed")
                    if ours and not key.startswith("_") and member not in found.values():
                        found[f"{name}.{key}"] = member
    return found


def undocumented(name, item):
    text = inspect.getdoc(item) or ""
    if not text:
        return ["the docstring"]
    if RESULTS.fullmatch(name) or name.startswith("Array."):  # These are NumPy's and pandas' own.
        return []
    names = [key for key in inspect.signature(item).parameters if key not in ("self", "cls", "_")]
    listed = re.findall(r"^\s+(\*{0,2}\w+(?:, \*{0,2}\w+)*):", text, re.M) + re.findall(
        "`(.+?)`", text
    )
    return [key for key in names if key not in re.findall(r"\w+", " ".join(listed))]


def test_every_argument_is_documented():
    gaps = {name: undocumented(name, item) for name, item in public().items()}
    assert not {name: missing for name, missing in gaps.items() if missing}


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, ran = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE), set()
    for name, item in {"wp": wp, **public()}.items():
        test = doctest.DocTestParser().get_doctest(item.__doc__ or "", {"wp": wp}, name, None, 0)
        if test.examples:
            ran.add(name)
            assert not runner.run(test).failed, name
    plt.close("all")
    assert not set(WITH_EXAMPLES.split()) - ran


@pytest.mark.parametrize("text", ["Does it.", "Does it with size."])
def test_a_bare_mention_does_not_count(text):
    def call(size):
        pass

    call.__doc__ = text
    assert undocumented("call", call) == ["size"]
