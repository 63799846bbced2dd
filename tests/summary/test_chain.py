from itertools import product

import numpy as np
import pandas as pd
import pytest

from eml.summary.chain import Chain, decode_mixture, held_back, learn_chain, posteriors, viterbi
from eml.summary.tasks import Tasks
from eml.summary.words import Lexicon, words_of


def enumerated(emissions, first, steps):
    length, phases = emissions.shape
    paths = np.array(list(product(range(phases), repeat=length)))
    weights = first[paths[:, 0]] * steps[paths[:, :-1], paths[:, 1:]].prod(1)
    weights = weights * np.exp(emissions[np.arange(length), paths].sum(1))
    marginals = np.array([np.bincount(column, weights, phases) for column in paths.T])
    return paths[weights.argmax()], marginals, weights.sum()


@pytest.mark.parametrize(("length", "phases"), list(product((1, 2, 4, 6), (2, 3, 4))))
def test_decoding_agrees_with_enumeration(length, phases):
    rng = np.random.default_rng([length, phases])
    chains = Chain(rng.dirichlet(np.ones(phases), 3), rng.dirichlet(np.ones(phases), (3, phases)))
    emissions = rng.normal(0, 2, (length, 3, phases))
    emissions[length // 2, :, 0] = -np.inf  # as a correction does
    models = [(emissions[:, m], Chain(chains.first[m], chains.steps[m])) for m in range(3)]
    truths = [enumerated(own, *chain) for own, chain in models]
    for model, (path, marginals, total) in zip(models, truths, strict=True):
        beliefs, evidence = posteriors(*model)
        assert viterbi(*model).tolist() == path.tolist()
        assert beliefs == pytest.approx(marginals / total)
        assert evidence == pytest.approx(np.log(total))
    paths, marginals, totals = map(np.array, zip(*truths, strict=True))
    beliefs, path, evidence = decode_mixture(emissions, chains)
    assert beliefs == pytest.approx(marginals.sum(0) / totals.sum())
    assert path.tolist() == paths[totals.argmax()].tolist()
    assert evidence == pytest.approx(np.log(totals.mean()))


def test_a_threshold_holds_back_weak_changes_only():
    beliefs = np.array([[0.9, 0.1], [0.45, 0.55], [0.8, 0.2], [0.1, 0.9]])
    assert held_back(beliefs.argmax(1), beliefs, 0.0).tolist() == [0, 1, 0, 1]
    assert held_back(beliefs.argmax(1), beliefs, 0.3).tolist() == [0, 0, 0, 1]


def test_interleaved_units_are_separate_sequences():
    table = pd.DataFrame({"name": "task", "unit": ["a", "b"] * 50, "start": np.arange(100.0)})
    chain = learn_chain(Tasks.of(table, np.arange(100) % 2), "time", 2)
    assert np.diag(chain.steps).min() > 0.95


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Testng", "testing"),
        ("Testingcomplete", "testing complete"),
        ("integ tstng", "integration testing"),
        ("CDR", "critical design review"),
        ("BÉTON 12", "beton 12"),
        ("painting", "painting"),
        ("基础施工", "基 础 施 工"),
    ],
)
def test_words_are_repaired(typed, meant):
    known = ["Integration testing complete", "Critical design review", "Beton"]
    assert Lexicon(map(words_of, known)).repair([words_of(typed)]) == [tuple(meant.split())]
