"""Least squares on plain arrays: summaries of rows, designs, their spectra and leverages."""

from bayesreg.linalg.design import Design, Located, Problem, Rotated, Scaling
from bayesreg.linalg.level_design import MANY_LEVELS, LevelDesign, large_factors, rows_are_nested
from bayesreg.linalg.leverage import (
    Deletions,
    Geometry,
    complements,
    covariance_root,
    geometry,
    map_geometry,
    mixed_terms,
    residual_factors,
    ridge_terms,
)
from bayesreg.linalg.own_scales import designs_without, sets_own_scales, stretch, variance_growth
from bayesreg.linalg.projection import Projection
from bayesreg.linalg.rows import AbsentRows, Rows
from bayesreg.linalg.sparse_root import SparseRoot
from bayesreg.linalg.spectrum import decomposition_flops
from bayesreg.linalg.split_matrix import (
    Matrix,
    SplitMatrix,
    centred_product,
    dense_part,
    is_sparse,
    take_columns,
    with_columns,
)
from bayesreg.linalg.split_summary import sparse_summary, split_totals, thin_summary
from bayesreg.linalg.summary import (
    EPS,
    Centre,
    Summary,
    Totals,
    column_squares,
    compressed,
    merge,
    row_squares,
    summarise,
)
from bayesreg.linalg.tempering import (
    DateMeans,
    TemperedDesign,
    Tempering,
    equivalent_rows,
    equivalent_summary,
    group_sums,
)
from bayesreg.linalg.windows import WindowRows
