"""Formulas such as ``y ~ x + log(z) + (1 | g)``, as plain data. formulaic parses their terms."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.inputs.cells import as_factor, column_floats, is_factor
from bayesreg.inputs.expressions import evaluate
from bayesreg.runtime import Array, listed

_QUOTED = r"`[^`]*`"
_GROUP = "_bayesreg_group_"


class Variable(NamedTuple):
    """A column by its name, or an expression in columns."""

    text: str
    is_column: bool
    is_factor: bool = False

    @property
    def inputs(self) -> list[str]:
        if self.is_column:
            return [self.text]
        names: list[str] = []
        evaluate(self.text, lambda name: names.append(name) or np.ones(1))  # type: ignore[func-returns-value]
        return names

    def values(self, table: pd.DataFrame) -> pd.Series:
        if self.is_column:
            return table[self.text]
        found = evaluate(
            self.text, lambda name: column_floats(table[name], f"Column {name!r} of X")
        )
        return pd.Series(np.broadcast_to(found, len(table)), table.index, name=self.text)


type Product = tuple[Variable, ...]


class Formula(NamedTuple):
    """Each term is a product of variables, numbers first."""

    text: str
    response: Variable | None
    terms: tuple[Product, ...]
    has_intercept: bool

    @classmethod
    def parse(cls, text: Any, table: pd.DataFrame) -> "Formula":
        """``table`` says which columns there are, and which of them are factors."""
        if not isinstance(text, str) or len(sides := _split(text, "~")) > 2:
            raise ValueError(f"formula must be text such as 'y ~ x + (1 | g)', not {text!r}.")
        response = _response(sides[0]) if len(sides) == 2 and sides[0].strip() else None
        others = [name for name in table if response is None or name not in response.inputs]
        terms, has_intercept = _right_side(sides[-1], others)
        if not terms:
            raise ValueError(f"The formula {text!r} names no column to predict from.")
        formula = cls(text, response, tuple(terms), has_intercept)
        _require_columns(formula.inputs, table)
        if response is not None and response.is_column and response.text in formula.inputs:
            raise ValueError(f"The formula has {response.text!r} on both sides.")
        return formula._replace(terms=_with_factors(terms, table))

    @property
    def inputs(self) -> list[str]:
        """The columns that the right side reads."""
        return list(
            dict.fromkeys(name for term in self.terms for one in term for name in one.inputs)
        )

    @property
    def names(self) -> pd.Index:
        names = [":".join(one.text for one in term) for term in self.terms]
        # A column can be both a trend and a factor.
        return pd.Index(
            [
                f"1|{name}" if names.count(name) > 1 and term[-1].is_factor else name
                for name, term in zip(names, self.terms, strict=True)
            ]
        )

    def y(self, table: pd.DataFrame) -> pd.Series:
        assert self.response is not None
        _require_columns(self.response.inputs, table)
        return self.response.values(table)

    def evaluate(self, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[int, Array]]:
        """A column for each term, and the numbers that multiply the levels of some by position."""
        _require_columns(self.inputs, table)
        columns, slopes = {}, {}
        for position, term in enumerate(self.terms):
            numbers = [
                column_floats(one.values(table), f"Column {one.text!r} of X")
                for one in term
                if not one.is_factor
            ]
            factors = [one.values(table) for one in term if one.is_factor]
            columns[position] = _crossed(factors) if factors else np.prod(numbers, axis=0)
            if factors and numbers:
                slopes[position] = np.prod(numbers, axis=0)
        return pd.DataFrame(columns).set_axis(self.names, axis=1), slopes

    def slope_of(self, position: int) -> int | None:
        """The numeric term whose slope a term varies by level, if the formula has it."""
        numbers = {one for one in self.terms[position] if not one.is_factor}
        return next((at for at, term in enumerate(self.terms) if set(term) == numbers), None)


def _crossed(factors: list[pd.Series]) -> Any:
    if len(factors) == 1:
        return as_factor(factors[0]).array
    texts = [
        as_factor(one).map(_level_text).astype(object).fillna("<NA>").to_numpy() for one in factors
    ]
    return pd.Categorical(list(map(":".join, zip(*texts, strict=True))))


def _level_text(level: Any) -> str:
    """So that an integer names the same level in a column that gaps have made float."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _with_factors(terms: list[Product], table: pd.DataFrame) -> tuple[Product, ...]:
    """Text and categories are factors, and so within a product is whatever follows a bar."""
    variables = {one for term in terms for one in term}
    declared = {one.text for one in variables if one.is_factor}
    by_type = {
        one.text
        for one in variables
        if one.is_column
        and not one.is_factor
        and is_factor(table[one.text], one.text, judge=one.text not in declared)
    }
    resolved: dict[frozenset[Variable], Product] = {}
    for term in terms:
        is_product_of_numbers = len(term) > 1 and not any(one.is_factor for one in term)
        factors = by_type | declared if is_product_of_numbers else by_type
        marked = dict.fromkeys(
            one._replace(is_factor=one.is_factor or one.text in factors) for one in term
        )
        resolved.setdefault(frozenset(marked), tuple(sorted(marked, key=lambda one: one.is_factor)))
    return tuple(resolved.values())


def _response(text: str) -> Variable:
    terms, _ = _products(text)
    if len(terms) != 1 or len(terms[0]) != 1:
        raise ValueError(
            f"A formula has one response, not {text.strip()!r}. Wrap arithmetic in I(), or for "
            "several targets leave the left side empty and pass y."
        )
    return terms[0][0]


def _right_side(text: str, columns: list[Any]) -> tuple[list[Product], bool]:
    everything = "(" + " + ".join(f"`{name}`" for name in columns) + ")"
    text = re.sub(
        rf"{_QUOTED}|(?<![\w.)])\.(?![\w.])",
        lambda found: everything if found[0] == "." else found[0],
        text,
    )
    groups: dict[str, list[Product]] = {}
    for start, stop in reversed(list(_outer_brackets(text))):
        if len(sides := _split(text[start + 1 : stop].replace("||", "|"), "|")) == 2:
            (varying, has_one), (by, _) = map(_products, sides)
            factors = [tuple(one._replace(is_factor=True) for one in term) for term in by]
            groups[name := f"{_GROUP}{start}"] = [
                (*left, *right) for right in factors for left in [()] * has_one + varying
            ]
            text = f"{text[:start]} {name} {text[stop + 1 :]}"
    products, has_intercept = _products(text)
    if any(
        _GROUP in one.text and (len(term) > 1 or not one.is_column)
        for term in products
        for one in term
    ):
        raise ValueError("A term such as (1 | g) can only be added to the others, with +.")
    return [term for one in products for term in groups.get(one[0].text, [one])], has_intercept


def _products(text: str) -> tuple[list[Product], bool]:
    """The terms of one side, and whether they include the intercept."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        terms = (
            DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
            .get_terms(text)
            .root
        )
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"The formula cannot be read at {text.strip()!r}: {str(error).splitlines()[0]} Put "
            "a name with spaces or symbols in backticks, and a grouping in brackets, as in (1 | g)."
        ) from None
    products = [
        tuple(_variable(one.expr, one.eval_method.value) for one in term.factors)
        for term in terms
        if str(term) != "1"
    ]
    return products, len(products) < len(terms)


def _variable(text: str, kind: str) -> Variable:
    if declared := kind == "python" and re.fullmatch(
        r"(?:C|factor)\((?:`([^`]*)`|([\w.]+))\)", text
    ):
        return Variable(declared[1] or declared[2], True, True)
    return Variable(text, kind == "lookup")


def _depths(text: str) -> Iterator[tuple[int, str, int]]:
    """Each character outside backticks, with its position and the brackets open before it."""
    depth = 0
    for at, character in enumerate(re.sub(_QUOTED, lambda found: "_" * len(found[0]), text)):
        yield at, character, depth
        depth += (character in "({") - (character in ")}")


def _split(text: str, separator: str) -> list[str]:
    cuts = [at for at, character, depth in _depths(text) if character == separator and not depth]
    return [text[start + 1 : stop] for start, stop in itertools.pairwise([-1, *cuts, len(text)])]


def _outer_brackets(text: str) -> Iterator[tuple[int, int]]:
    ends = [
        at for at, character, depth in _depths(text) if (character, depth) in (("(", 0), (")", 1))
    ]
    return zip(ends[::2], ends[1::2], strict=False)


def _require_columns(names: list[str], table: pd.DataFrame) -> None:
    if absent := [name for name in names if name not in table.columns]:
        raise ValueError(
            f"The formula names {listed(absent)}, which the table lacks. Its columns are "
            f"{listed(table.columns, 12)}. Put a name with spaces or symbols in backticks."
        )
