"""Whether chains agree."""

from dataclasses import replace

from synthetic import planted

from tenfill import Completer
from tenfill.backends.factors import Factors
from tenfill.inference.diagnostics import split_r_hat

PROBLEM = planted((20, 15, 10), 2, 1500)


def moved(factors):
    return Factors.of([1.5 * factors[0], *factors.matrices[1:]], factors.stacked.dtype)


def test_chains_that_predict_differently_disagree_however_steady_each_is():
    posterior = Completer().fit(PROBLEM.X, PROBLEM.y).model_.posterior
    other = [replace(block, mean=moved(block.mean), draw=moved(block.draw)) for block in posterior.blocks]
    cells = PROBLEM.X[:500].astype("int32")
    assert split_r_hat([posterior.blocks] * 2, posterior.symmetry, cells) < 1.05
    assert split_r_hat([posterior.blocks, other], posterior.symmetry, cells) > 1.2
