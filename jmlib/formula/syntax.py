"""Formula text becomes a tree of plain nodes, and the tree a list of terms."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from typing import Any, NoReturn

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

from jmlib.errors import DataError
from jmlib.formula.foreign import INSTEAD

MOST_CHARACTERS = 20_000
MOST_TERMS = 500
MOST_DEPTH = 50
BARS = ("|", "||")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Node:
    """A name, literal, call or operator. ``text`` spells it, with uniform spacing."""

    kind: str
    value: Any
    args: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()
    text: str = field(default="", compare=False)

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it."""
        yield self
        for child in (*self.args, *(node for _, node in self.keywords)):
            yield from child.walk()

    @property
    def names(self) -> list[str]:
        """The columns that it mentions."""
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    @property
    def label(self) -> str:
        """Its name in a table of results."""
        return self.value if self.kind == "name" else self.text

    def within_depth(self, most: int = MOST_DEPTH) -> "Node":
        """Refuse an expression that is nested too deeply to evaluate."""
        if not most:
            raise DataError(f"An expression may nest at most {MOST_DEPTH} operations.")
        for child in (*self.args, *(node for _, node in self.keywords)):
            child.within_depth(most - 1)
        return self

    def calls(self, *functions: str) -> bool:
        """Whether it is a call of one of these functions."""
        return self.kind == "call" and self.value in functions

    def applies(self, *operators: str) -> bool:
        """Whether it is one of these operators."""
        return self.kind == "operator" and self.value in operators


type Term = tuple[Node, ...]
"""A product of factors. The empty product is the intercept."""


def column(name: str) -> Node:
    """Return the node that stands for a column."""
    return Node("name", name, text=name)


class _Scanner(Scanner):
    """Adds numbers such as 1e-3, and the double bar."""

    def add_token(self, kind: str, literal: Any = None) -> None:
        if kind == "PIPE":
            self.match("|")
        super().add_token(kind, literal)

    def number(self) -> None:
        super().number()
        rest = self.code[self.current :]
        if rest[:1] in ("e", "E") and rest[1:].lstrip("+-")[:1].isdigit():
            self.current += 2
            while self.peek().isdigit():
                self.advance()
            self.tokens.pop()
            self.add_token("NUMBER", float(self.code[self.start : self.current]))


class _Parser(Parser):
    """Adds lists, and gives powers the precedence that they have in Python and R."""

    def primary(self) -> Any:
        if not self.match("LEFT_BRACKET"):
            return super().primary()
        items = [self.addition()]
        while self.match("COMMA"):
            items.append(self.addition())
        self.consume("RIGHT_BRACKET", "Expect ']' after a list.")
        return items

    def unary(self) -> Any:
        if self.match(["PLUS", "MINUS"]):
            return expr.Unary(self.previous(), self.unary())
        base = self.call()
        return expr.Binary(base, self.previous(), self.unary()) if self.match("STAR_STAR") else base


def parse(text: str) -> Node:
    """Parse a formula or a part of one. Nothing in it is run."""
    if not isinstance(text, str):
        raise TypeError(f"A formula is a string, not {type(text).__name__}.")
    if len(text) > MOST_CHARACTERS:
        raise DataError(f"A formula may have at most {MOST_CHARACTERS:,} characters.")
    try:
        tokens = _Scanner(text).scan(add_intercept=False)
        kinds = [token.kind for token in tokens]
        depths = accumulate((kind == "LEFT_PAREN") - (kind == "RIGHT_PAREN") for kind in kinds)
        if kinds.count("PLUS") > MOST_TERMS or max(depths) > MOST_DEPTH:
            raise RecursionError  # whatever Python's own limit is, which PyTensor raises
        parser = _Parser(tokens)
        tree = parser.parse()
        if not parser.at_end():
            raise ParseError(f"Unexpected {parser.peek().lexeme!r}")
        return _convert(tree)
    except DataError:
        raise
    except RecursionError:
        problem = f"it has over {MOST_TERMS} terms or is nested too deeply"
    except IndexError:
        problem = "a backtick is not closed"
    except (ParseError, ScanError, ValueError, OverflowError) as error:
        problem = str(error).rstrip(".").replace("Don't know how to parse ''", "it ends too soon")
    raise DataError(
        f"Cannot read the formula {text[:200]!r}: {problem[:200]}. Put a name with spaces or "
        "symbols in `backticks`, write powers as I(x ** 2), and random effects as (1 | id). "
        "Name columns and functions alone, with no $ or ::, and write & as *."
    )


def parse_sides(text: str, example: str) -> tuple[Node, Node]:
    """Parse a whole formula into its response and its right-hand side."""
    one_sided = isinstance(text, str) and "~" not in text.strip()[1:]
    if one_sided or not (tree := parse(text)).applies("~"):
        raise DataError(f"The formula {text[:200]!r} needs a response and a ~, as in {example!r}.")
    return tree.args[0].within_depth(), tree.args[1]


def _convert(tree: Any) -> Node:
    match tree:
        case expr.Variable(name=name, level=None):
            return column(name.lexeme)
        case expr.QuotedName(expression=name):
            return Node("name", name.lexeme[1:-1], text=name.lexeme)
        case expr.Literal(value=value, lexeme=lexeme):
            if isinstance(value, int | float) and not math.isfinite(value):
                raise ParseError("A number is too large")
            return Node("literal", value, text=lexeme or str(value))
        case expr.Grouping(expression=inner):
            node = _convert(inner)
            return Node(node.kind, node.value, node.args, node.keywords, f"({node.text})")
        case expr.Unary(operator=operator, right=right):
            node = _convert(right)
            return Node("operator", operator.lexeme, (node,), text=operator.lexeme + node.text)
        case expr.Binary(left=left, operator=operator, right=right):
            sides = (_convert(left), _convert(right))
            text = f"{sides[0].text} {operator.lexeme} {sides[1].text}"
            chained = isinstance(left, expr.Binary) and sides[0].applies(*COMPARISONS)
            if chained and operator.lexeme in COMPARISONS:
                raise DataError(f"{text} chains comparisons. Write I((a < x) * (x < b)).")
            return Node("operator", operator.lexeme, sides, text=text)
        case list():
            items = tuple(map(_convert, tree))
            return Node("call", "c", items, text=f"[{', '.join(item.text for item in items)}]")
        case expr.Call(callee=expr.Variable(name=name), args=given):
            named = [arg for arg in given if isinstance(arg, expr.Assign)]
            args = tuple(_convert(arg) for arg in given if not isinstance(arg, expr.Assign))
            keywords = tuple((arg.name.name.lexeme, _convert(arg.value)) for arg in named)
            if len(dict(keywords)) < len(keywords):
                raise DataError(f"In {name.lexeme}(): an argument is given twice.")
            spelled = [arg.text for arg in args] + [f"{key}={arg.text}" for key, arg in keywords]
            text = f"{name.lexeme}({', '.join(spelled)})"
            function = name.lexeme.removeprefix("np.")
            if function in INSTEAD:
                x = next((column for arg in args for column in arg.names), "x")
                raise DataError(f"{text} is R's. {INSTEAD[function].format(x=x)}")
            return Node("call", function, args, keywords, text).within_depth()
    raise ParseError("Only columns, literals, operators and calls are allowed")


def expand(side: Node) -> list[Term]:
    """List the terms of a right-hand side, with the intercept first unless it is removed."""
    return _add([()], side, keep=True)


def squared(side: Node, strict: Callable[[Node], bool] = lambda _: False) -> Iterator[Node]:
    """Yield each factor that is multiplied by itself, which `expand` would count only once.

    In a product of sums, such as (a + b) * (a + c), that is intended, except for `strict` factors.
    """
    pending = [side]
    while pending:
        node = pending.pop()
        if node.applies(":", "*", "/"):
            left, right = map(_product, node.args)
            alone = len(left) == len(right) == 1 and node.value != "/"
            shared = set(sum(left, ())) & set(sum(right, ()))
            yield from (factor for factor in shared if alone or strict(factor))
        if node.kind == "operator":
            pending += node.args[:1] if node.applies(*BARS, "**") else node.args


def refuse_square(factor: Node) -> NoReturn:
    """Raise the error for a factor that `squared` found."""
    raise DataError(
        f"{factor.text} is crossed with itself. For its square, write I({factor.text} ** 2)."
    )


def _add(terms: list[Term], node: Node, keep: bool) -> list[Term]:
    """Add the node's terms to those so far or, if not `keep`, take them away."""
    if node.applies("+", "-") and (keep or len(node.args) == 1):
        if len(node.args) == 2:
            terms = _add(terms, node.args[0], keep)
            if node.value == "+" and node.args[1].applies("-") and len(node.args[1].args) == 2:
                # What is removed inside brackets is not removed from the terms before them.
                own = _add([term for term in terms if not term], node.args[1], keep)
                return _distinct([t for t in own if not t] + [t for t in terms + own if t])
        return _add(terms, node.args[-1], keep == (node.value == "+"))
    if node.kind == "literal" and node.value in (0, 1):
        others = [term for term in terms if term]
        return [(), *others] if keep == (node.value == 1) else others
    if keep:
        return _distinct(terms + _product(node))
    dropped = [set(term) for term in _product(node)]
    return [term for term in terms if set(term) not in dropped]


def _product(node: Node) -> list[Term]:
    if node.applies("+", "-"):
        return [term for term in _add([], node, keep=True) if term]
    if node.applies(":", "*", "/"):
        left, right = map(_product, node.within_depth().args)
        if node.value == "/":
            return _distinct(left + _cross([sum(left, ())], right))
        return _distinct((left + right if node.value == "*" else []) + _cross(left, right))
    if node.applies("**"):
        base, power = _product(node.args[0]), node.args[1].value
        if len(base) > 1 and isinstance(power, int) and power > 0:
            copies = [base] * min(power, len(base))
            return reduce(lambda a, b: _distinct(a + _cross(a, b)), copies)
    if node.kind == "literal" or (node.kind == "operator" and node.value not in BARS):
        raise DataError(f"{node.text} is not a term. For arithmetic, write I({node.text}).")
    return [(node,)]


def _cross(left: list[Term], right: list[Term]) -> list[Term]:
    if len(left) * len(right) > 20 * MOST_TERMS:
        raise DataError(f"A formula may have at most {MOST_TERMS} terms.")
    return [tuple(dict.fromkeys(a + b)) for a in left for b in right]


def _distinct(terms: list[Term]) -> list[Term]:
    first: dict[frozenset[Node], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    if len(first) > MOST_TERMS:
        raise DataError(f"A formula may have at most {MOST_TERMS} terms.")
    return list(first.values())
