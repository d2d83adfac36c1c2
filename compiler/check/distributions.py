"""Named distributions, which stand in a `prob` where a list may."""

from msgspec.structs import replace

from pdecm.common.constants import Constants
from pdecm.compiler.check import values
from pdecm.compiler.check.references import References
from pdecm.compiler.check.values import Typed, fold
from pdecm.compiler.check.wording import counted, describe
from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.terms import Apply, Atom, Const, Term
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError

NAMES = ("softmax", *FAMILIES)


def distribution(reader: References, node: tree.Call) -> Typed:
    """A list that has yet to meet its child. Its term has only the arguments."""
    name = node.name.text
    wanted = FAMILIES[name].arguments if name in FAMILIES else ("[...]",)
    if len(node.args) != len(wanted):
        message = f"`{name}` takes {counted(len(wanted), 'argument')}, but has {len(node.args)}"
        raise ModelError.at(node.span, message, f"write {name}({', '.join(wanted)})")
    if name == "softmax":
        scores = reader.read(node.args[0])
        if scores.kind != "list" or values.is_distribution(scores):
            raise values.mismatch(reader.scope, scores, "a list", "write a score for each value: softmax([0, 1.5, 2])")
        return Typed(values.map_branches(scores.term, lambda each: Apply(name, (each,), node.span)), "list", node.span)
    arguments = [reader.number(arg) for arg in node.args]
    if name == "binomial":
        arguments[0] = fold("whole", arguments[:1], node.args[0].span)
    return Typed(Apply(name, tuple(arguments), node.span), "list", node.span)


def is_uniform(reader: References, node: tree.Expr, among: Constants) -> bool:
    """A declared name or a value of the range wins."""
    is_word = isinstance(node, tree.Name) and node.text == "uniform"
    return is_word and among.find("uniform") < 0 and not reader.scope.is_declared_anywhere("uniform")


def of_child(family: Apply, child: Atom) -> Term:
    among = child.variable.range
    if among.kind != "integer" or not among.is_consecutive:
        message = f"`{family.op}` needs a range lo..hi, but {child.variable.name} is one of {describe(among)}"
        raise ModelError.at(family.span, message, "for any range there are lists, `uniform` and `softmax([...])`")
    ends = Const(float(among.low)), Const(float(among.low + among.size - 1))
    return replace(family, operands=(child, *ends, *family.operands))
