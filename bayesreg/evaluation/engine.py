"""Running a learner over folds."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from numbers import Integral

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from bayesreg.evaluation.learners import Learner, Outcome
from bayesreg.inputs import Fold
from bayesreg.runtime import listed, nested, require_memory, tracked

_BATCHES_PER_WORKER = 4


def run(
    learner: Learner, folds: list[Fold], n_jobs: int | None, title: str, block: int = 1
) -> list[Outcome]:
    """Each fold's outcome, in order. Workers take runs of folds, which share cached summaries.

    Within each ``block`` of folds, which no worker splits, a sampler starts from its last draws.
    """
    data = learner.sample.data
    require_memory(
        3.0 * len(folds) * len(data.targets) * data.schema.n_features,
        f"Keeping the coefficients of {len(folds):,} fits",
        "Use fewer folds, or a larger step.",
    )
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    workers = effective_n_jobs(n_jobs)
    outcomes: Iterator[Outcome]
    if workers == 1:
        outcomes = _in_blocks(learner, folds, block)
    else:
        size = block * -(-len(folds) // (workers * _BATCHES_PER_WORKER * block))
        streams = getattr(get_active_backend()[0], "supports_return_generator", False)
        parallel = Parallel(n_jobs, batch_size=1, return_as="generator" if streams else "list")
        tasks = (delayed(_run_batch)(learner, batch, block) for batch in batched(folds, size))
        outcomes = chain.from_iterable(parallel(tasks))
    return list(tracked(outcomes, len(folds), title))


def _run_batch(learner: Learner, folds: Sequence[Fold], block: int) -> list[Outcome]:
    return list(_in_blocks(learner, folds, block))


def _in_blocks(learner: Learner, folds: Sequence[Fold], block: int) -> Iterator[Outcome]:
    for some in batched(folds, block):
        own = learner.for_block()
        yield from (_run_fold(own, fold) for fold in some)


def _run_fold(learner: Learner, fold: Fold) -> Outcome:
    try:
        with nested():
            return learner(fold)
    except Exception as error:
        train, test = (learner.sample.data.index[rows] for rows in fold)
        error.add_note(f"In the fold that trains on {len(train)} rows and tests {listed(test, 2)}.")
        raise
