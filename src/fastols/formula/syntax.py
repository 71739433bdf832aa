"""A formula's structure: `targets ~ terms | absorbed`.

formulaic splits the text and expands the operators. It sees each part only as `v0`, `v1` and so on,
and it is imported late: it brings in pandas, and neither a fitted model nor a simple sum needs it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

from fastols.errors import FormulaError
from fastols.formula import expression
from fastols.formula.expression import Part
from fastols.formula.quoting import hide, quote, reveal, unhide

MOST_TERMS = 100_000  # before duplicates go; far more than can be solved

Item = Part | str  # or an operator, a bracket, a number or the dot

# A formula that needs no tokenizer: names and simple calls, with one sign between each two.
_CALL = r"[A-Za-z_][\w.]*\([\w .,*/+-]+\)"
_WORD = rf"\s*(?:{_CALL}|[A-Za-z_]\w*|[.01])\s*"
_PLAIN = re.compile(rf"{_WORD}(?:[-+*:~|]{_WORD})*", re.ASCII)


@dataclass(frozen=True)
class Syntax:
    targets: tuple[Part, ...]
    right: tuple[Item, ...]
    absorbed: tuple[Part, ...]

    @property
    def parts(self) -> list[Part]:
        items = (*self.targets, *self.right, *self.absorbed)
        return [item for item in items if isinstance(item, Part)]

    @cached_property
    def inputs(self) -> list[str]:
        return expression.inputs_of(self.parts)

    @cached_property
    def has_dot(self) -> bool:
        return "." in self.right

    @property
    def text(self) -> str:
        """The formula with its spaces and quotes made regular."""
        words = [" + ".join(map(spell, self.targets)), " ~ "]
        for before, item in pairwise(("(", *self.right)):
            spaced = item in ("+", "-", "*") and before != "("
            words.append(f" {item} " if spaced else spell(item))
        if self.absorbed:
            words += [" | ", " + ".join(map(spell, self.absorbed))]
        return "".join(words)


@lru_cache(maxsize=16)
def check(formula: str) -> None:
    """Raise FormulaError for whatever can be seen to be wrong without the data."""
    syntax = read(formula)
    stand_ins = (expression.plain("."), expression.plain("..")) if syntax.has_dot else ()
    expand(syntax.right, stand_ins)


@lru_cache(maxsize=16)
def read(formula: str) -> Syntax:
    items = _items(formula)
    sides = _split(items, "~")
    if len(sides) != 2 or not all(sides):
        raise FormulaError(f'{formula!r} must have a target, one ~ and terms, as in "y ~ x + z"')
    for before, item in pairwise(["", *items]):
        if isinstance(item, str) and not (item.isdecimal() and before in ("^", "**")):
            _check_sign(item)
    right, *absorbed = _split(sides[1], "|")
    if len(absorbed) > 1 or not right:
        raise FormulaError('absorbed factors follow the terms and one |, as in "y ~ x | g + h"')
    targets = _sum(sides[0], "Before ~, join targets with +, and put arithmetic in I(y - z).")
    if factors := [part.label for part in targets if part.factor]:
        raise FormulaError(f'the target {factors[0]} must be a number, such as I(g == "yes")')
    advice = "After |, join factors with +. To absorb pairs, make a column that holds both."
    return Syntax(targets, tuple(right), _sum(absorbed[0], advice) if absorbed else ())


@lru_cache(maxsize=16)
def expand(
    right: tuple[Item, ...], others: tuple[Part, ...]
) -> tuple[bool, list[tuple[Part, ...]]]:
    """Whether there is an intercept, and the terms in order. The dot stands for `others`."""
    intercept = right[-2:] != ("-", "1")
    terms = right if intercept else right[:-2]
    summed = dict.fromkeys(others) if terms == (".",) else _summands(terms)
    if summed is not None:
        return intercept, [(part,) for part in summed]
    return _expand_operators(right, others)


def _expand_operators(
    right: tuple[Item, ...], others: tuple[Part, ...]
) -> tuple[bool, list[tuple[Part, ...]]]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    distinct = dict.fromkeys(item for item in (*right, *others) if isinstance(item, Part))
    symbols: dict[Item, str] = {part: f"v{i}" for i, part in enumerate(distinct)}
    parts = dict(zip(symbols.values(), distinct, strict=True))

    def spelled(text: str) -> str:
        return re.sub(r"\bv\d+\b", lambda match: spell(parts[match[0]]), text)

    parser = DefaultFormulaParser()
    context = {"__formulaic_variables_available__": [symbols[part] for part in others]}
    skeleton = " ".join(symbols.get(item) or str(item) for item in right)
    try:
        tree = parser.get_ast_from_tokens(
            parser.get_tokens_from_formula(skeleton, context=context), context=context
        )
        nodes = [tree]
        for node in nodes:  # a long formula is too deep for recursion
            if _is_sum(node):
                _flatten(node)
            nodes += getattr(node, "args", ())
        _check_nodes(nodes, len(others))
        for node in nodes:
            if hasattr(node, "args") and node.operator.symbol in ("^", "**"):
                node.operator = _lowest_first(node.operator)
        terms = parser.get_terms_from_ast(tree, context=context).root
    except (FormulaicError, FormulaError) as error:
        # formulaic goes on to draw the place in colour.
        reason = str(error).partition("\n")[0].replace("insuffient", "too few")
        reason = reason.replace("context marker", "bracket")
        raise FormulaError(spelled(f"in the terms after ~: {reason}")) from None
    products = [tuple(parts[f.expr] for f in term.factors if f.expr != "1") for term in terms]
    if "." not in right:
        used = {part for product in products for part in product}
        if idle := [
            spell(part) for part in distinct if part not in used and right.count(part) == 1
        ]:
            raise FormulaError(
                f"- takes a term out, and {idle[0]} is not one. For a difference, write "
                f"I(x - {idle[0]})."
            )
    return () in products, [product for product in products if product]


def spell(item: Item) -> str:
    if isinstance(item, str):
        return item
    if item.is_plain:
        return quote(item.label)
    return item.label if re.fullmatch(r"[\w.]+\([^()]*\)", item.label) else _braced(item.label)


def _braced(label: str) -> str:
    """Arithmetic outside any call was written in braces, which its label lacks."""
    return label if len(_tokens(label)) == 1 else f"{{{label}}}"


def _tokens(text: str) -> list[Any]:
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    try:
        return list(tokenize(hide(text, strings=True)))
    except FormulaicError:
        raise FormulaError(f"{text!r} has a bracket or a quote that is not closed") from None


def _items(formula: str) -> list[Item]:
    if _PLAIN.fullmatch(formula):
        return list(map(_plain_item, re.findall(rf"{_CALL}|\w+|\S", formula)))
    items: list[Item] = []
    for token in _tokens(formula):
        kind, text = token.kind.value, reveal(token.token)
        if kind == "python":
            items.append(expression.parse(unhide(token.token)))
        elif kind == "name" and text[0] in "'\"":
            raise FormulaError(f"a column's name goes in backticks: `{text[1:-1]}`, not {text}")
        elif kind == "name":
            items.append(expression.plain(text.strip("`")))
        elif kind == "operator":
            items += re.findall(r"\*\*|\w+|.", text)
        else:
            items.append(text)
    return items


def _plain_item(word: str) -> Item:
    if word.isidentifier():
        return expression.plain(word)
    return expression.parse(word) if word.endswith(")") else word


def _check_sign(sign: str) -> None:
    if sign in ("/", "in"):
        raise FormulaError("write I(x / z) for a ratio, or g + g:x to nest x in g")
    if sign not in ("~", "|", "+", "-", "*", ":", "^", "**", "(", ")", ".", "0", "1"):
        raise FormulaError(
            f"{sign!r} cannot stand among a formula's terms. Arithmetic and comparisons go in "
            "I(), as in I(2 * x), and unusual names in backticks, as in `cost ($)`."
        )


def _split(items: list[Item], sign: str) -> list[list[Item]]:
    groups: list[list[Item]] = [[]]
    for item in items:
        if item == sign:
            groups.append([])
        else:
            groups[-1].append(item)
    return groups


def _summands(items: Sequence[Item]) -> tuple[Part, ...] | None:
    """The distinct parts, if there is only + between them."""
    parts = [item for item in items[::2] if isinstance(item, Part)]
    if 2 * len(parts) - 1 != len(items) or any(sign != "+" for sign in items[1::2]):
        return None
    return tuple(dict.fromkeys(parts))


def _sum(items: Sequence[Item], advice: str) -> tuple[Part, ...]:
    if (parts := _summands(items)) is None:
        raise FormulaError(f"cannot read {' '.join(map(spell, items))!r}. {advice}")
    return parts


def _is_sum(node: Any) -> bool:
    return len(getattr(node, "args", ())) == 2 and node.operator.symbol == "+"


def _flatten(total: Any) -> None:
    """Make a + b + c one operation. formulaic would copy all the terms so far at each +."""
    from formulaic.parser.types import Operator, OrderedSet

    node, rest = total, []
    while _is_sum(node):
        node, last = node.args
        rest.append(last)
    total.args = [node, *reversed(rest)]
    total.operator = Operator(
        "+", arity=len(total.args), precedence=0, to_terms=lambda *sums: OrderedSet(chain(*sums))
    )


def _lowest_first(power: Any) -> Any:
    """Make (a + b)^2 give a, b, a:b. formulaic gives a, a:b, b, since it sorts afterwards."""
    from formulaic.parser.types import Operator, OrderedSet

    def terms(base: Any, order: Any) -> Any:
        return OrderedSet(sorted(power.to_terms(base, order), key=lambda term: term.degree))

    return Operator(power.symbol, arity=2, precedence=power.precedence, to_terms=terms)


def _check_nodes(nodes: list[Any], others: int) -> None:
    """Refuse powers that would silently mean their base, and expansions that would never end."""
    sizes: dict[int, int] = {}
    for node in reversed(nodes):
        if not hasattr(node, "args"):
            sizes[id(node)] = 1
            continue
        sign, counts = node.operator.symbol, [sizes[id(argument)] for argument in node.args]
        names = [getattr(argument, "token", None) for argument in node.args]
        if sign in ("^", "**"):
            base, power = names[0] or "x", names[1] or ""
            if counts[0] == 1:
                raise FormulaError(f"write I({base}**{power or 2}) for a power of a column")
            if not power.isdecimal() or not int(power):
                raise FormulaError(f"{sign} takes the order of the interactions, as in (a + b)^2")
            size = counts[0] ** min(int(power), 64)
        elif sign in ("*", ":"):
            if names[0] and names[0] == names[1]:
                raise FormulaError(f"write I({names[0]}**2) for the square of a column")
            size = counts[0] * counts[1] + (sum(counts) if sign == "*" else 0)
        else:
            size = others if sign == "." else sum(counts)
        if size > MOST_TERMS:
            raise FormulaError(f"they expand to more than {MOST_TERMS:,} products")
        sizes[id(node)] = size
