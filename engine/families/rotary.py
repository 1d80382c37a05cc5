"""Rotary positions (Su et al., 2021): a config's settings, their usual scalings, and the table of angles."""

import math
from typing import Any

import numpy as np

from .architecture import RotaryPositions
from .family import refuse

Parameters = dict[str, Any]  # as transformers 5 has them under `rope_parameters`

_COMMON = {"rope_type", "type", "rope_theta", "original_max_position_embeddings"}
_KEYS = {
    "default": set(),
    "linear": {"factor"},
    "dynamic": {"factor"},  # it changes nothing within max_position_embeddings, which no input passes
    "llama3": {"factor", "low_freq_factor", "high_freq_factor"},
    "yarn": {"factor", "attention_factor", "beta_fast", "beta_slow", "truncate"},
}


def rope_type(parameters: Parameters) -> str:
    return parameters.get("rope_type") or parameters.get("type") or "default"


def rotary_positions(parameters: Parameters, head_size: int, positions: int) -> RotaryPositions:
    form = rope_type(parameters)
    if form not in _KEYS:
        refuse("rope_type", form)
    for key, value in parameters.items():
        if key not in _COMMON | _KEYS[form] and value is not None and (key, value) != ("partial_rotary_factor", 1):
            refuse(key, value)
    # In fp32 and in transformers' order: at a late position, the last bit of a frequency shows.
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / np.float32(head_size)
    plain = 1 / (parameters["rope_theta"] ** exponents.astype(np.float64)).astype(np.float32)
    trained = parameters.get("original_max_position_embeddings") or positions
    factor = parameters.get("factor") or positions / trained
    slowed, gain = np.full(len(plain), float(form == "linear")), 1.0  # how far each is divided by `factor`
    if form == "llama3":
        turns, low, high = trained * plain / math.tau, parameters["low_freq_factor"], parameters["high_freq_factor"]
        slowed = np.clip((high - turns) / (high - low), 0, 1)
    elif form == "yarn":
        slowed = _yarn_ramp(parameters, len(plain), trained)
        gain = parameters.get("attention_factor") or 1 + 0.1 * math.log(max(factor, 1))
    frequencies = (plain * (1 - slowed + slowed / factor)).astype(np.float32)
    return RotaryPositions(tuple(frequencies.tolist()), positions, gain)


def _yarn_ramp(parameters: Parameters, pairs: int, trained: int) -> np.ndarray:
    """YaRN (Peng et al., 2023) keeps the pairs that turned often in training, and slows those that did not."""
    turns = np.array([parameters.get("beta_fast") or 32, parameters.get("beta_slow") or 1])
    first, last = pairs * np.log(trained / math.tau / turns) / math.log(parameters["rope_theta"])
    if parameters.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    return np.clip((np.arange(pairs) - first) / (last - first or 1e-3), 0, 1)


def rotary_table(rotary: RotaryPositions) -> np.ndarray:
    """[positions, head size]: the cosine of each pair's angle, and then the sines."""
    angles = np.outer(np.arange(rotary.positions, dtype=np.float32), np.array(rotary.frequencies, np.float32))
    wide = angles.astype(np.float64)
    return (rotary.gain * np.concatenate((np.cos(wide), np.sin(wide)), axis=1)).astype(np.float32)
