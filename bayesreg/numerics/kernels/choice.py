"""Choose a kernel, and how much work goes into a draw, from short trial runs on the data."""

from bayesreg.numerics.kernels.kernel import BlockKernel, CollapsedKernel, Kernel
from bayesreg.numerics.problem import Problem, State
from bayesreg.numerics.scales import Scales
from bayesreg.priors import Prior


def choose_kernel(problem: Problem, scales: Scales, prior: Prior, pilot: State) -> Kernel:
    size = problem.matrix.shape[1]
    kind = BlockKernel if problem.dof >= 2 * size else CollapsedKernel
    return kind(problem, scales, prior, pilot, thin=2)
