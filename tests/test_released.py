"""Programs written for a release keep working: its names, arguments and flags are all still here.

`fixtures/released-VERSION.json` is what this file prints when run as a script against that release.
Never regenerate one. Defaults are not pinned, only that an argument has one.
"""

import functools
import inspect
import json
import re
import sys
from pathlib import Path

import pytest
import typer.main

import wellposed as wp
from wellposed.cli.main import app

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = sorted(FIXTURES.glob("released-*.json"))


def arguments(function):
    """Each argument as [name, kind, whether it is required], or None if there is no signature."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    named = [p for p in parameters if p.name != "self" and not p.name.startswith("_")]
    return [[p.name, p.kind.name, p.default is p.empty and "VAR" not in p.kind.name] for p in named]


def commands():
    """By command, each flag or positional argument as [takes a value, repeats, is required]."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[name], place = {}, 0
        for p in command.params:
            spellings = [*p.opts, *p.secondary_opts]
            if p.param_type_name == "argument":
                spellings, place = [f"argument {place}"], place + 1
            facts = [not getattr(p, "is_flag", False), p.multiple or p.nargs == -1, p.required]
            found[name] |= dict.fromkeys(spellings, facts)
    return found


@functools.cache
def results():
    """One of each thing that calls return, for the attributes that only an instance has."""
    model = wp.problems.hanging_chain(4)
    solution = model.solve()
    return {
        "solution": solution,
        "history": solution.history,
        "residuals": solution.residuals,
        "variable": next(iter(model.variables.values())),
        "parameter": next(iter(model.parameters.values())),
        "constraint": next(iter(model.constraints.values())),
        "audit": wp.audit(solution),
        "sensitivity": wp.sensitivity(solution),
        "optima": wp.multistart(model, 2),
        "comparison": wp.compare(model, ["ipopt"]),
        "samples": wp.problems.camel(),
        **{
            name: wp.load(FIXTURES / f"{name}.npz")
            for name in ("lme", "lcc-LCC", "lcc-LCCClassifier", "lcc-LCCRegressor")
        },
    }


def faults(old, new):
    """The ways in which a call that fitted the old arguments may not fit the new ones."""
    before, now = ({name: rest for name, *rest in given} for given in (old, new))
    order, order_now = ([a[0] for a in given if "POSITIONAL" in a[1]] for given in (old, new))
    kinds = {kind for kind, _ in now.values()}
    if order_now[: len(order)] != order:
        yield f"the positional arguments were {order}"
    for name, (kind, _) in before.items():
        if kind not in kinds if "VAR" in kind else name not in now and "VAR_KEYWORD" not in kinds:
            yield f"{name} is gone"
    for name, (_, required) in now.items():
        if required and not before.get(name, (None, False))[1]:
            yield f"{name} has become required"


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text())


def test_names_and_arguments(release):
    broken = []
    for name, old in release["names"].items():
        owner, _, last = name.rpartition(".")
        holder = functools.reduce(getattr, owner.split(".")[1:], wp)
        if not (hasattr(holder, last) or last in getattr(holder, "__dataclass_fields__", ())):
            broken.append(f"{name} is gone")
        elif old is not None:
            broken += [f"{name}: {x}" for x in faults(old, arguments(getattr(holder, last)) or [])]
    assert len(release["names"]) > 100 and broken == []


def test_commands_and_flags(release):
    now = commands()
    for command, flags in release["commands"].items():
        for flag, (valued, repeats, _) in flags.items():
            assert flag in now[command], (command, flag)
            assert now[command][flag][0] == valued, (command, flag)
            assert now[command][flag][1] >= repeats, (command, flag)
        for flag, (_, _, required) in now[command].items():
            assert not required or flags.get(flag, [False])[-1], (command, flag)


def test_documented_attributes(release):
    pairs = [(what, name) for what, names in release["attributes"].items() for name in names]
    assert [(what, name) for what, name in pairs if name not in dir(results()[what])] == []


@pytest.mark.parametrize(
    "changed",
    [
        lambda b, a=1, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=1: None,
        lambda a, b, *, c=2: None,
        lambda a, b=1, *, c=2, d: None,
    ],
)
def test_a_breaking_change_is_noticed(changed):
    old = arguments(lambda a, b=1, *, c=2: None)
    assert list(faults(old, arguments(changed)))
    assert not list(faults(old, arguments(lambda a=0, b=5, c=2, *, d=3: None)))


def _names(module):
    for name in module.__all__:
        member, path = getattr(module, name), f"{module.__name__}.{name}"
        plain = not callable(member) or hasattr(member, "__members__")
        yield path, None if plain else arguments(member)
        if inspect.ismodule(member):
            yield from _names(member)
        elif inspect.isclass(member):
            ours = [cls for cls in member.__mro__ if cls.__module__.startswith("wellposed")]
            keys = {key for cls in ours for key in vars(cls)}
            keys |= {*getattr(member, "__dataclass_fields__", ())}
            for key in sorted(key for key in keys if not key.startswith("_")):
                value = getattr(member, key, None)
                yield f"{path}.{key}", arguments(value) if inspect.isroutine(value) else None


if __name__ == "__main__":
    pages = (Path(wp.__file__).parent.parent / "docs").glob("*.md")
    code = re.findall(r"```.*?```|`.*?`", "".join(p.read_text() for p in pages), re.DOTALL)
    documented = set(re.findall(r"\b[a-zA-Z]\w*", " ".join(code)))
    attributes = {what: sorted(documented & {*dir(it)}) for what, it in results().items()}
    parts = {"names": dict(_names(wp)), "commands": commands(), "attributes": attributes}
    lines = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in items.items()) + "\n}"
        for part, items in parts.items()
    )
    sys.stdout.write("{" + ",\n".join(lines) + "}\n")
