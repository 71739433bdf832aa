"""What stands between a formula's operators: a name, or a call such as `log(x + 1)`.

Python parses a call, and never runs it. Its syntax tree is translated into the three kinds of node
below, and whatever has no translation is refused.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from fastols.errors import FormulaError
from fastols.formula.functions import CONSTANTS, FUNCTIONS, OPERATORS, Function, refusal
from fastols.formula.quoting import hide, reveal


class Column(NamedTuple):
    name: str


class Apply(NamedTuple):
    function: Function
    arguments: tuple["Node", ...]
    text: str


class Match(NamedTuple):
    """A column's labels compared with a string."""

    name: str
    compare: Function
    label: str


Node: TypeAlias = Column | Apply | Match | np.float64


class Part(NamedTuple):
    label: str  # as it appears in the names of coefficients
    node: Node
    factor: bool = False  # whether C() was written
    reference: str | float | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it is just a column's name."""
        return isinstance(self.node, Column) and self.node.name == self.label


def plain(name: str) -> Part:
    return Part(name, Column(name))


def leaves(node: Node) -> Iterator[Column | Match]:
    if isinstance(node, Apply):
        for argument in node.arguments:
            yield from leaves(argument)
    elif isinstance(node, Column | Match):
        yield node


def inputs_of(parts: Iterable[Part]) -> list[str]:
    return [leaf.name for part in parts for leaf in leaves(part.node)]


@lru_cache(maxsize=1024)
def parse(text: str) -> Part:
    """The part that a call stands for. Parsing its label gives the same part again."""
    try:
        tree = ast.parse(hide(text, strings=False).strip(), mode="eval").body
        part = _part(tree)
    except FormulaError as error:
        raise FormulaError(f"in {text}: {error}") from None
    except (SyntaxError, ValueError):
        raise FormulaError(
            f"cannot read {text}. A name with spaces or signs in it, or one that Python reserves, "
            "goes in backticks: log(`unit price`)."
        ) from None
    except (RecursionError, MemoryError, OverflowError):
        raise FormulaError(f"{text[:40]}... is too long or too deeply nested") from None
    if not any(leaves(part.node)):
        raise FormulaError(f"{text} uses no column")
    return part


def _part(tree: ast.expr) -> Part:
    match tree:
        case ast.Name():
            return plain(_name(tree))
        case ast.Call(ast.Name("C"), [argument], []):
            return Part(_text(tree), _node(argument), True)
        case ast.Call(ast.Name("C"), [argument], [ast.keyword("ref", level)]) | ast.Call(
            ast.Name("C"),
            [
                argument,
                ast.Call(ast.Name("Treatment"), [level], [])
                | ast.Call(ast.Name("Treatment"), [], [ast.keyword("reference", level)]),
            ],
            [],
        ):
            return Part(_text(tree), _node(argument), True, _level(level))
    return Part(_text(tree), _node(tree))


def _level(tree: ast.expr) -> str | float:
    match tree:
        case ast.Constant(str(level) | int(level) | float(level)):
            return level
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
    raise FormulaError('the reference is a number or a quoted label, as in C(g, ref="b")')


def _node(tree: ast.expr) -> Node:
    match tree:
        case ast.Name() | ast.Attribute():
            name = _name(tree)
            return np.float64(CONSTANTS[name]) if name in CONSTANTS else Column(name)
        case ast.Constant(int(number) | float(number)):
            return np.float64(number)
        case ast.Call():
            return _call(tree)
        case ast.Compare(left, operators, rights):
            pairs = zip([left, *rights], operators, rights, strict=False)
            return _join(np.logical_and, [_comparison(*pair, tree) for pair in pairs], tree)
        case ast.BoolOp(op, operands):
            return _join(OPERATORS[type(op)], [_node(operand) for operand in operands], tree)
        case ast.BinOp(op=ast.BitXor()):
            raise FormulaError("write ** for a power, as in I(x**2)")
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right) if ast.Constant in (
            type(left),
            type(right),
        ):
            raise FormulaError(_BRACKETS)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return Apply(OPERATORS[type(sign)], (_node(left), _node(right)), _text(tree))
        case ast.UnaryOp(prefix, operand):
            return Apply(OPERATORS[type(prefix)], (_node(operand),), _text(tree))
        case ast.Constant(str()):
            raise FormulaError(
                f"{_text(tree)} is text, which can only be compared with a column. "
                "A column's name goes in backticks."
            )
    raise _foreign(tree)


_BRACKETS = "& and | join comparisons, each in its own brackets, as in I((x > 1) & (z < 2))"


def _call(tree: ast.Call) -> Node:
    match tree:
        case ast.Call(ast.Name("I"), [argument], []):
            return _node(argument)
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return Column(name)
        case ast.Call(ast.Name("C" | "I" | "Q" as name)):
            usage = {"C": 'C(g) or C(g, ref="b"), outermost', "I": "I(x + z)", "Q": 'Q("a name")'}
            raise FormulaError(f"{name}() is written as {usage[name]}")
        case ast.Call(ast.Attribute(owner, method)) if not isinstance(owner, ast.Name):
            raise FormulaError(refusal(f".{method}"))
    written = _name(tree.func)
    name = written.removeprefix("np.").removeprefix("numpy.")
    if name not in FUNCTIONS:
        raise FormulaError(refusal(written))
    function, count = FUNCTIONS[name]
    if tree.keywords or len(tree.args) != count:
        raise FormulaError(f"{written} is written as {written}({', '.join('xab'[:count])})")
    return Apply(function, tuple(map(_node, tree.args)), _text(tree))


def _comparison(left: ast.expr, sign: ast.cmpop, right: ast.expr, whole: ast.expr) -> Node:
    for side in left, right:
        # & and | bind tighter than comparisons, which nobody means.
        if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
            raise FormulaError(_BRACKETS)
    match left, sign, right:
        case _, ast.In() | ast.NotIn(), ast.List(items) | ast.Tuple(items) if items:
            tests = [_comparison(left, ast.Eq(), item, whole) for item in items]
            found = _join(np.logical_or, tests, whole)
            wanted = isinstance(sign, ast.In)
            return found if wanted else Apply(np.logical_not, (found,), _text(whole))
        case _ if type(sign) not in OPERATORS:
            raise _foreign(whole)
        case _, _, ast.Constant(str(label)) if isinstance(column := _node(left), Column):
            return Match(column.name, OPERATORS[type(sign)], label)
        case ast.Constant(str(label)), _, _ if isinstance(column := _node(right), Column):
            return Match(column.name, lambda a, b: OPERATORS[type(sign)](b, a), label)
    return Apply(OPERATORS[type(sign)], (_node(left), _node(right)), _text(whole))


def _join(function: Function, nodes: list[Node], whole: ast.expr) -> Node:
    text = _text(whole)
    return reduce(lambda left, right: Apply(function, (left, right), text), nodes)


def _name(tree: ast.expr) -> str:
    """A name, which may have dots in it, as R's do."""
    if isinstance(tree, ast.Attribute):
        return f"{_name(tree.value)}.{tree.attr}"
    if isinstance(tree, ast.Name):
        return reveal(tree.id).strip("`")
    raise _foreign(tree)


def _text(tree: ast.expr) -> str:
    return reveal(ast.unparse(tree))


def _foreign(tree: ast.expr) -> FormulaError:
    return FormulaError(
        f"{_text(tree)} is not allowed. A formula runs no code: it has columns, numbers, "
        "arithmetic, comparisons and functions such as log."
    )
