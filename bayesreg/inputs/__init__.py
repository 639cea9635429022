"""From the user's tables, labels and settings to validated arrays."""

from bayesreg.inputs.alignment import Aligner
from bayesreg.inputs.cells import to_floats
from bayesreg.inputs.classes import warn_if_two_valued
from bayesreg.inputs.columns import Schema, as_frame
from bayesreg.inputs.containers import is_dask, is_xarray, rows_first, unpack
from bayesreg.inputs.data import Data
from bayesreg.inputs.dates import date_levels, index_times, parse_times, rising_dates
from bayesreg.inputs.encoding import level_numbers
from bayesreg.inputs.folds import (
    FixedFolds,
    Fold,
    WalkForward,
    is_forward,
    make_folds,
    purge,
    require_order_in_time,
    shares_groups,
    timeline_or_order,
)
from bayesreg.inputs.formula import Formula, Variable
from bayesreg.inputs.learned import (
    FittedPenalties,
    FittedPenalty,
    columns_note,
    fitted_penalty,
    is_for_standardized,
)
from bayesreg.inputs.reading import FROM_FORMULA, read_groups, read_new
from bayesreg.inputs.settings import (
    by_feature,
    finite,
    non_negative,
    one_of,
    positive,
    probability,
    read_by_column,
    read_contrasts,
    read_prior_groups,
    read_seed,
    read_signs,
    require_agreement,
    whole,
    write_by_column,
)
from bayesreg.inputs.targets import Targets
from bayesreg.inputs.training import read_data, read_labels
