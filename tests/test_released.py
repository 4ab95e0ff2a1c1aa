"""Programs that follow a release's manual keep working: what it shows is all still here.

`fixtures/manual-COMMIT.json` is what this file prints when run as a script against that release:
the names, arguments, attributes and flags that its README and docs/ write as code. Never regenerate
one. Defaults are not pinned, only that an argument has one.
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
RELEASES = sorted(FIXTURES.glob("manual-*.json"))
# The manual names these as what a call returns, and never constructs one.
RETURNED = {"Attempt", "Audit", "Certificate", "Comparison", "History", "Iterate", "Optima"}
RETURNED |= {"Problem", "Residuals", "SampleError", "Sensitivity", "Solution"}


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
        "audit": wp.audit(solution),
        "sensitivity": wp.sensitivity(solution),
        "optima": wp.multistart(model, 2),
        "comparison": wp.compare(model, ["ipopt"]),
        "samples": wp.problems.camel(),
        **({"certificate": wp.certify(solution)} if hasattr(wp, "certify") else {}),
        **{
            name: wp.load(FIXTURES / f"{name}.npz")
            for name in ("lme", "lcc-LCC", "lcc-LCCClassifier", "lcc-LCCRegressor")
        },
    }


def faults(old, new):
    """The ways in which a call that fitted the old arguments may not fit the new ones."""
    order, order_now = ([a for a in given if "POSITIONAL" in a[1]] for given in (old, new))
    moved = (was[0] not in (None, now[0]) for was, now in zip(order, order_now, strict=False))
    if len(order_now) < len(order) or any(moved):
        yield f"the positional arguments were {[a[0] for a in order]}"
    names, kinds = {None, *(a[0] for a in new)}, {a[1] for a in new}
    for name, kind, _ in old:
        if not (kind in kinds if "VAR" in kind else name in names or "VAR_KEYWORD" in kinds):
            yield f"{name} is gone"
    needed = {a[0] for a in old if a[2]}
    needed |= {now[0] for was, now in zip(order, order_now, strict=False) if was[2]}
    yield from (f"{a[0]} has become required" for a in new if a[2] and a[0] not in needed)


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


def test_an_argument_that_the_manual_does_not_name_may_be_renamed_or_go():
    old = _shown(arguments(lambda a, b=1, hidden=2, *, c=2, secret=3: None), {"b", "c"})
    assert not list(faults(old, arguments(lambda renamed, b=1, *, c=2: None)))
    assert list(faults(old, arguments(lambda b=1, *, c=2: None)))


def _shown(given, words):
    """The arguments that a page names, and without a name those that a call has to pass first."""
    if given is None:
        return None
    passed = ["POSITIONAL" in kind and (needed or name in words) for name, kind, needed in given]
    return [
        [name if name in words or "VAR" in kind else None, kind, required]
        for k, (name, kind, required) in enumerate(given)
        if any(passed[k:]) or required or name in words or "VAR" in kind
    ]


def _words(pages, name):
    """The words in the code of the pages that have this one."""
    return set().union(*(page for page in pages if name in page))


def _names(module, pages):
    for name in module.__all__:
        member, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(member):
            yield from _names(member, pages)
        elif (words := _words(pages, name)) and (module is wp or name not in wp.__all__):
            plain = not callable(member) or hasattr(member, "__members__") or name in RETURNED
            yield path, None if plain else _shown(arguments(member), words)
            bases = member.__mro__ if inspect.isclass(member) else ()
            keys = {k for cls in bases if cls.__module__.startswith("wellposed") for k in vars(cls)}
            for key in sorted(words & {*keys, *getattr(member, "__dataclass_fields__", ())}):
                value = getattr(member, key, None)
                given = arguments(value) if inspect.isroutine(value) else None
                yield f"{path}.{key}", _shown(given, _words(pages, key))


if __name__ == "__main__":
    root = Path(wp.__file__).parent.parent
    manual = [page for page in (root / "docs").glob("*.md") if page.name != "architecture.md"]
    texts = [page.read_text() for page in [root / "README.md", *manual]]
    codes = [" ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL)) for text in texts]
    pages = [set(re.findall(r"\b[a-zA-Z]\w*", re.sub(r"# .*", "", code))) for code in codes]
    flags = set(re.findall(r"(?<!\w)--?[a-z][\w-]*", " ".join(codes))) | {"argument"}
    parts = {
        "names": dict(_names(wp, pages)),
        "commands": {
            name: {flag: facts for flag, facts in own.items() if flag.split()[0] in flags}
            for name, own in commands().items()
        },
        "attributes": {
            what: sorted(set().union(*pages) & {*dir(it)}) for what, it in results().items()
        },
    }
    lines = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in items.items()) + "\n}"
        for part, items in parts.items()
    )
    sys.stdout.write("{" + ",\n".join(lines) + "}\n")
