"""Rules of the package's structure that no linter checks."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import bayesreg as br
from tests.cases import MODELS


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in Path(br.__file__).parent.rglob("*.py")]
    names = Counter(
        node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("model", MODELS)
def test_an_estimator_has_at_most_two_bases_of_ours(model):
    assert sum(base.__module__.startswith("bayesreg") for base in model.__mro__[1:]) <= 2
