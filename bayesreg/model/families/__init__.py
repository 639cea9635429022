"""The law of y around the linear predictor. Importing a family compiles nothing."""

from typing import Any

from bayesreg.model.families.base import Family
from bayesreg.model.families.bernoulli import Bernoulli
from bayesreg.model.families.negative_binomial import NegativeBinomial
from bayesreg.model.families.normal import Normal
from bayesreg.model.families.poisson import Poisson
from bayesreg.model.families.student_t import StudentT

FAMILIES: dict[str, Any] = {
    family.name: family for family in (Normal, StudentT, Bernoulli, Poisson, NegativeBinomial)
}


def read_family(family: Any) -> Family:
    """From a name, or one of the objects."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise ValueError(
            f"family must be one of {', '.join(map(repr, FAMILIES))}, or an object such as "
            f"bayesreg.families.StudentT(nu=4), not {family!r}."
        )
    return FAMILIES[family]()
