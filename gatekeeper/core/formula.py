"""The grammar of an analysis's formula. A formula is a user's text, and is never run as code.

The signs are those of R and formulaic: `+` adds a term, `a:b` is an interaction and `a*b` is
`a + b + a:b`. Arithmetic stands inside a function, and the functions are those listed here.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

MOST_TERMS = 200
ARITHMETIC = ("I", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
_SPLINE = ("df", "knots", "lower_bound", "upper_bound")
# Functions that turn one number into columns, and their options, the first of which needs no name.
BASES = {"bs": (*_SPLINE, "degree"), "cr": _SPLINE, "poly": ("degree",), "scale": (), "center": ()}
_WHOLE_TERMS = ("offset", "strata")
_OPTIONS = dict.fromkeys((*ARITHMETIC, *_WHOLE_TERMS), ()) | BASES | {"C": ("reference",)}
_SPELLINGS = {"factor": "C", "as.factor": "C"} | {f"np.{name}": name for name in ARITHMETIC[1:]}
_SIGNS = r"-+*/:^(),~=<>!|\[\]`'\""
_BINDING = {"==": 1, "!=": 1, "<": 1, "<=": 1, ">": 1, ">=": 1, "+": 2, "-": 2, "*": 3, "/": 3}
_POWER = 4
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_LONGEST, _MOST_NESTED = 20_000, 40

Option = float | str | tuple[float, ...]


@dataclass(frozen=True)
class Node:
    """A column, a constant, or a sign or function with its arguments."""

    op: str  # "column", "number", "label", a sign, or a function's name
    text: str = ""  # of a column or constant
    arguments: tuple["Node", ...] = ()
    options: tuple[tuple[str, Option], ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.text for node in self.walk() if node.op == "column"))

    def __str__(self) -> str:
        if self.op == "column":
            plain = re.fullmatch(r"[^\W\d][\w.]*", self.text)
            return self.text if plain else f"`{self.text.replace('`', '``')}`"
        if not self.arguments:
            return self.text if self.op == "number" else _spelled(self.text)
        if self.op in _OPTIONS:
            options = (f"{key}={_spelled(value)}" for key, value in self.options)
            return f"{self.op}({', '.join([*map(str, self.arguments), *options])})"
        sides = [f"({a})" if a.arguments and a.op not in _OPTIONS else a for a in self.arguments]
        return (self.op if self.op == "**" else f" {self.op} ").join(map(str, sides))


Term = tuple[Node, ...]  # the factors of a product


@dataclass(frozen=True)
class Formula:
    outcomes: tuple[Node, ...]  # the outcome, or a time and then its event
    event_value: str | None
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...] = ()
    strata: tuple[Node, ...] = ()

    @property
    def factors(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def columns(self) -> tuple[str, ...]:
        nodes = (*self.outcomes, *self.factors, *self.offsets, *self.strata)
        return tuple(dict.fromkeys(name for node in nodes for name in node.columns))

    def __str__(self) -> str:
        """Spell the formula so that it reads the same without a list of the columns."""
        event = self.event_value
        if event is not None and not re.fullmatch(r"\w+", event):
            event = _spelled(event)
        right = [
            *(":".join(map(str, term)) for term in self.terms),
            *(f"offset({node})" for node in self.offsets),
            *(f"strata({node})" for node in self.strata),
        ]
        left = ", ".join(map(str, self.outcomes)) + ("" if event is None else f"={event}")
        return f"{left} ~ {' + '.join(right) or 1}"


def column(name: str) -> Node:
    return Node("column", name)


def name_of(term: Term) -> str:
    """Name a term for a reader, who needs no quotes around a column."""
    return ":".join(node.text if node.op == "column" else str(node) for node in term)


@lru_cache(maxsize=256)
def read_formula(text: str, names: tuple[str, ...] = ()) -> Formula:
    """Parse `OUTCOME ~ TERMS`. Raises ValueError, which says what to change.

    A column's name may hold any sign, so the table's `names` are looked for before the signs.
    """
    if len(text) > _LONGEST:
        raise ValueError(f"shorten the formula to {_LONGEST:,} characters")
    return _Parser(text, names).formula()


def _spelled(value: Option) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else f"{value:.15g}"


class _Parser:
    """Recursive descent. Each method reads what it is named for, from the start of `rest`."""

    def __init__(self, text: str, names: Iterable[str]) -> None:
        self.rest, self.depth = text.strip(), 0
        known = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
        self.known = rf"(?:{known or '(?!)'})(?=\s*(?:$|[-+*/:^),~=<>!|]))"

    def take(self, pattern: str) -> str | None:
        if not (found := re.match(pattern, self.rest)):
            return None
        self.rest = self.rest[found.end() :].lstrip()
        return found.group()

    def expect(self, pattern: str) -> str:
        if (found := self.take(pattern)) is None:
            where = f"at `{self.rest[:40]}`" if self.rest else "where it ends"
            raise ValueError(
                f"correct it {where}: write OUTCOME ~ EXPOSURE + ADJUSTMENT, join terms with +, * "
                "or :, and put arithmetic inside I(), as in I(age**2)"
            )
        return found

    def formula(self) -> Formula:
        wrapped = self.take(r"Surv\s*\(")
        outcomes = [self.factor()]
        while self.take(","):
            outcomes.append(self.factor())
        event = self.label(r"[^~)]+" if wrapped else "[^~]+") if self.take("==?") else None
        self.expect(r"\)\s*~" if wrapped else "~")
        terms = [] if self.take("1$") else self.terms()
        self.expect("$")
        whole = {op: [t[0] for t in terms if len(t) == 1 and t[0].op == op] for op in _WHOLE_TERMS}
        offsets, strata = (tuple(a for n in nodes for a in n.arguments) for nodes in whole.values())
        terms = [term for term in terms if len(term) > 1 or term[0].op not in _WHOLE_TERMS]
        found = Formula(tuple(outcomes), event, tuple(terms), offsets, strata)
        for node in found.factors:
            if node.op in _WHOLE_TERMS:
                raise ValueError(f"write `{node}` as a term of its own")
        for node in (*outcomes, *offsets, *strata):
            if node.op not in ("column", *ARITHMETIC):
                raise ValueError(f"`{node}` is not supported there")
        return found

    def terms(self) -> list[Term]:
        terms = self.crossed()
        while self.take(r"\+"):
            terms = _distinct([*terms, *self.crossed()])
        return terms

    def crossed(self) -> list[Term]:
        terms = self.interaction()
        while self.take(r"\*(?!\*)"):
            more = self.interaction()
            terms = _distinct([*terms, *more, *(a + b for a, b in product(terms, more))])
        return terms

    def interaction(self) -> list[Term]:
        terms = self.group()
        while self.take(":"):
            terms = _distinct(a + b for a, b in product(terms, self.group()))
        return terms

    def group(self) -> list[Term]:
        if re.match(self.known, self.rest) or not self.rest.startswith("("):
            return [(self.factor(),)]
        if random := re.match(r"\([^()|]*\|[^()]*\)", self.rest):
            raise ValueError(
                f"remove `{random.group()}`: random effects are not supported, and errors are "
                "clustered by patient anyway"
            )
        self.open()
        terms = self.terms()
        self.close()
        return terms

    def factor(self) -> Node:
        node = self.atom()
        if not node.columns:
            raise ValueError(f"remove `{node}`: each term needs a column")
        return node

    def atom(self) -> Node:
        if name := self.take(self.known):
            return column(name)
        if quoted := self.take("`(?:[^`]|``)+`"):
            return column(quoted[1:-1].replace("``", "`"))
        if number := self.take(rf"{_NUMBER}(?=\s*(?:$|[{_SIGNS}]))"):
            return Node("number", number)
        if self.rest.startswith(("'", '"')):
            return Node("label", self.label("(?!)"))
        word = self.expect(rf"[^{_SIGNS}]+").strip()
        return self.call(word) if self.rest.startswith("(") else column(word)

    def call(self, written: str) -> Node:
        function = _SPELLINGS.get(written, written)
        if function not in _OPTIONS:
            raise ValueError(
                f"replace `{written}(...)`, which is not supported. The functions are "
                + ", ".join(_OPTIONS)
            )
        self.open()
        arguments, options = [self.arithmetic()], {}
        while self.take(","):
            if function == "strata":
                arguments.append(self.arithmetic())
                continue
            named = self.take(r"\w+(?=\s*=)")
            key = named or next(iter(_OPTIONS[function]), "")
            if key not in _OPTIONS[function] or key in options:
                takes = ", ".join(_OPTIONS[function]) or "no option"
                raise ValueError(f"correct `{written}(...)`, which takes {takes}")
            self.take("=")
            options[key] = self.option(key)
        self.close()
        node = Node(function, "", tuple(arguments), tuple(options.items()))
        for inner in (inner for argument in arguments for inner in argument.walk()):
            if inner.op in _OPTIONS and inner.op not in ARITHMETIC:
                raise ValueError(f"take `{inner}` out of `{written}(...)`")
        if function in _WHOLE_TERMS:  # bare arithmetic is fine there
            bare = (Node("I", "", (a,)) if a.op in (*_BINDING, "**") else a for a in arguments)
            return Node(function, "", tuple(bare))
        return node

    def option(self, key: str) -> Option:
        if key == "reference":
            wrapped = self.take(r"Treatment\s*\(\s*(?:reference\s*=)?")
            label = self.label("[^,)]+")
            self.expect(r"\)" if wrapped else "")
            return label
        if key == "knots":
            listed = self.expect(rf"(?:c\(|[\[(])\s*-?{_NUMBER}(?:\s*,\s*-?{_NUMBER})*\s*[\])]")
            return tuple(map(float, re.findall(f"-?{_NUMBER}", listed)))
        return float(self.expect(r"[1-9]\d?\b" if key in ("df", "degree") else f"-?{_NUMBER}"))

    def label(self, bare: str) -> str:
        if quoted := self.take(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`"""):
            return quoted[1:-1].replace(2 * quoted[0], quoted[0])
        return self.expect(bare).strip()

    def arithmetic(self, binding: int = 1) -> Node:
        if binding == _POWER:
            return self.power()
        signs = "|".join(re.escape(s) for s in reversed(_BINDING) if _BINDING[s] == binding)
        node, depth = self.arithmetic(binding + 1), self.depth
        while sign := self.take(signs):
            self.deeper()
            node = Node(sign, "", (node, self.arithmetic(binding + 1)))
        self.depth = depth
        return node

    def power(self) -> Node:
        self.deeper()
        if re.match(self.known, self.rest) or not self.rest.startswith(("-", "(")):
            node = self.atom()
        elif self.take("-"):
            node = Node("-", "", (Node("number", "0"), self.power()))
        else:
            self.open()
            node = self.arithmetic()
            self.close()
        if self.take(r"\*\*|\^"):
            node = Node("**", "", (node, self.power()))
        self.depth -= 1
        return node

    def open(self) -> None:
        self.expect(r"\(")
        self.deeper()

    def close(self) -> None:
        self.expect(r"\)")
        self.depth -= 1

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > _MOST_NESTED:
            raise ValueError("simplify the formula, which is nested too deeply")


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Node], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MOST_TERMS:
            raise ValueError(f"use at most {MOST_TERMS} terms")
    return list(found.values())
