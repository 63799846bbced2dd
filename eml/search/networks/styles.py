"""The two styles of search, and how a problem gets the one that suits it.

Splitting inputs makes cheap nodes, but their number grows exponentially with the inputs. Splitting
neurons needs the simplex at each node, and grows with the neurons. Either can be ten times faster.
"""

from typing import NamedTuple

import numpy as np

from eml.search.lanes import Record
from eml.search.networks.branching import INPUT_BIAS
from eml.search.networks.diver import DiveRunner
from eml.search.networks.network import UnitNetwork
from eml.search.networks.nodes import RELU


class Style(NamedTuple):
    simplex_up_to: int  # undecided neurons
    input_bias: float  # on an input's score, where the simplex offers neurons as well

    def adopt(self, shared: Record) -> None:
        shared.simplex_up_to, shared.input_bias = self


BY_INPUTS, BY_NEURONS = Style(40, INPUT_BIAS), Style(600, 0.02)
EVEN_ODDS = 1.2  # neurons over inputs squared, at which the styles tend to tie
CLEAR_ODDS = 6.0  # a factor beyond that which needs no trial
TRIAL_NODES, TRIAL_LEVELS, TRIAL_EFFORT = 300, 12, 6e7


def odds(network: UnitNetwork) -> float:
    """Above 1 where splitting inputs is likely to win."""
    count, inputs = network.root.count[0], network.inputs
    values = np.where(inputs.integer, inputs.upper - inputs.lower + 1, np.inf)
    values[list(inputs.allowed)] = [len(listed) for listed in inputs.allowed.values()]
    # An input with few values is soon used up, and a smooth neuron takes many splits.
    free = np.minimum(0.25 + np.log2(values) / 5, 1)[inputs.upper > inputs.lower].sum()
    neurons = np.where(network.root.curve[0, count.inputs : count.rows] > RELU, 4, 1).sum()
    return float(neurons / max(free, 1) ** 2 / EVEN_ODDS)


def favourite(network: UnitNetwork) -> Style:
    return BY_INPUTS if odds(network) > 1 else BY_NEURONS


def needs_trial(network: UnitNetwork) -> bool:
    return 1 / CLEAR_ODDS < odds(network) < CLEAR_ODDS


def _handicap(network: UnitNetwork) -> float:
    """The effort that splitting neurons may take in a trial and still win, per unit of its rival's.

    It scales better towards the full proof, unless neurons are smooth or inputs are discrete.
    """
    smooth = (network.root.curve > RELU).any()
    return 0.4 if smooth or network.inputs.discrete.mean() >= 0.5 else 2.5


def trial(
    network: UnitNetwork, diver: DiveRunner, shared: Record, goal: float, bound: float
) -> Style | None:
    """The style that proves a looser bound with less effort; None if neither manages to.

    The level to prove comes down from the bound towards the goal until it takes a real search.
    """

    def effort_to_prove(style: Style, level: float, limit: float) -> float:
        style.adopt(shared)
        above, before = network.whole_region(), diver.tally.effort
        above[0, -1] = level
        return np.inf if diver.dive(above, limit) else float(diver.tally.effort - before)

    for step in range(1, TRIAL_LEVELS + 1):
        level, nodes = goal + (bound - goal) * 0.65**step, diver.tally.nodes
        by_inputs = effort_to_prove(BY_INPUTS, level, TRIAL_EFFORT)
        if by_inputs == np.inf or diver.tally.nodes - nodes > TRIAL_NODES:
            limit = _handicap(network) * min(by_inputs, TRIAL_EFFORT / 2)
            if effort_to_prove(BY_NEURONS, level, limit) < np.inf:
                return BY_NEURONS
            return None if by_inputs == np.inf else BY_INPUTS
    return BY_INPUTS
