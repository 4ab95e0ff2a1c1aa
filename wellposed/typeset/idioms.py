"""What CasADi made of an operation, turned back into what the user wrote."""

from wellposed.expressions.operations import Operation
from wellposed.typeset import formula as fm
from wellposed.typeset.formula import Formula

RENAMED = {"norm1": "norm_1", "norm2": "norm_2", "norminf": "norm_inf", "determinant": "det"}
RENAMED |= {"inverse": "inv"}


def _joined(first: Formula, second: Formula) -> Formula | None:
    if first.kind == second.kind == "cases" and first.args[2] == second.args[2] == fm.ZERO:
        test, then, _ = first.args
        if second.args[0] == fm.call("logic_not", test.shape, test):
            return Formula("cases", first.shape, (test, then, second.args[1]))
    if first.kind == "index" and (length := first.args[0].shape[0]) > 2:
        earlier = Formula("index", first.shape, first.args, (range(length - 1),))
        if first.data == (range(1, length),) and second == fm.negated(earlier):
            return fm.call("diff", first.shape, *first.args)
    return None


def paired(terms: list[Formula]) -> list[Formula]:
    """Rejoin `if_else` and `diff`, which CasADi writes as two terms of a sum."""
    joined: list[Formula] = []
    for term in terms:
        if joined and (both := _joined(joined[-1], term)):
            joined[-1] = both
        else:
            joined.append(term)
    return joined


def unfilled(args: list[Formula]) -> list[Formula]:
    """Undo the broadcasting of scalars, as long as one argument still has the full shape."""

    def bare(arg: Formula) -> Formula:
        if arg.kind == "product" and arg.args[-1].kind == "ones":
            return fm.product([fm.number(arg.data), *arg.args[:-1]])
        return fm.ONE if arg.kind == "ones" else arg

    plain = list(map(bare, args))
    return plain if fm.broadcast(plain) == fm.broadcast(args) else args


def entrywise(op: Operation, shape: fm.Size, args: list[Formula]) -> Formula:
    match op.name:
        case "mul":
            return fm.product(args)
        case "shared" | "spread":
            return args[0]
        case "neg":
            return fm.negated(args[0])
        case "twice":
            return fm.product([fm.number(2), args[0]])
        case "sq":
            return fm.power(args[0], fm.number(2))
        case "pow":
            return fm.power(*args)
        case "div" if args[1] == fm.number(2):
            return fm.product([fm.number(0.5), args[0]])
        case "div" | "inv":
            above, below = args if op.arity == 2 else (fm.ONE, args[0])
            sign = fm.number(-1 if above.negative else 1)
            return fm.product([sign, Formula("divide", shape, (fm.product([sign, above]), below))])
        case "if_else_zero":
            return Formula("cases", shape, (*args, fm.ZERO))
        case _ if op.relation:
            return fm.relation(args[0], op.relation, args[1])
    return fm.call(op.label or op.name, shape, *args)
