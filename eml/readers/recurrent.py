"""Recurrent layers over a fixed length, written out step by step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eml.predictors.arrays import Floats
from eml.readers.layers import add, matmul
from eml.readers.signals import Signal, join

Function = Callable[[Signal], Signal]
States = Sequence[Signal]  # each (batch, units); the first is the step's output
Step = Callable[[Signal, States], States]


class Gate(NamedTuple):
    """function(x @ of_input + input_bias + h @ of_state + state_bias)."""

    function: Function
    of_input: Floats
    of_state: Floats
    input_bias: Floats
    state_bias: Floats

    def __call__(self, x: Signal, h: Signal) -> Signal:
        return self.function(self.from_input(x) + self.from_state(h))

    def from_input(self, x: Signal) -> Signal:
        return matmul(x, self.of_input) + self.input_bias

    def from_state(self, h: Signal) -> Signal:
        return matmul(h, self.of_state) + self.state_bias


def gates(functions: Sequence[Function], *arrays: Floats) -> list[Gate]:
    """One for each function, from a gate's four arrays with all gates along their last axis."""
    units = arrays[0].shape[-1] // len(functions)
    return [
        Gate(function, *(array[..., i * units : (i + 1) * units] for array in arrays))
        for i, function in enumerate(functions)
    ]


def plain_step(gate: Gate) -> Step:
    return lambda x, states: [gate(x, states[0])]


def lstm_step(admit: Gate, forget: Gate, candidate: Gate, emit: Gate, squash: Function) -> Step:
    def step(x: Signal, states: States) -> States:
        h, cell = states
        cell = add(forget(x, h) * cell, admit(x, h) * candidate(x, h))
        return [emit(x, h) * squash(cell), cell]

    return step


def gru_step(keep: Gate, reset: Gate, candidate: Gate, resets_after_weights: bool) -> Step:
    def step(x: Signal, states: States) -> States:
        (h,) = states
        if resets_after_weights:
            recalled = reset(x, h) * candidate.from_state(h)
        else:
            recalled = candidate.from_state(reset(x, h) * h)
        new = candidate.function(candidate.from_input(x) + recalled)
        return [add(new, keep(x, h) * (h - new))]

    return step


def unrolled(step: Step, x: Signal, states: States) -> tuple[Signal, States]:
    """Every step's output and the last states, for x of shape (steps, batch, features)."""
    outputs = []
    for time in range(x.shape[0]):
        states = step(x[time], states)
        outputs.append(states[0])
    return join(outputs).reshape((len(outputs), *outputs[0].shape)), states
