"""Rotary positions (Su et al., 2021): a config's settings, their usual scalings, and the table of angles."""

import math
from typing import Any

import numpy as np

from .architecture import Attention, QueryGrowth, RotaryPositions
from .family import refuse

Parameters = dict[str, Any]  # as transformers 5 has them under `rope_parameters`

_COMMON = {"rope_type", "type", "rope_theta", "original_max_position_embeddings"}
_UNREAD = {"attn_factor", "max_position_embeddings"}  # checkpoints have them, and transformers passes over them
_KEYS = {
    "default": set(),
    "linear": {"factor"},
    "dynamic": {"factor"},  # it changes nothing within max_position_embeddings, which no input passes
    "llama3": {"factor", "low_freq_factor", "high_freq_factor"},
    "yarn": {"factor", "attention_factor", "beta_fast", "beta_slow", "truncate"},
    "longrope": {"factor", "attention_factor", "short_factor", "long_factor"},
}


def rope_type(parameters: Parameters) -> str:
    return parameters.get("rope_type") or parameters.get("type") or "default"


def rotary_positions(
    parameters: Parameters, head_size: int, positions: int, long_rope: bool = False
) -> RotaryPositions:
    """Only a family that gives its `short_length` can have `long_rope`."""
    form = rope_type(parameters)
    if form not in _KEYS or (form == "longrope" and not long_rope):
        refuse("rope_type", form)
    for key, value in parameters.items():
        if (
            key not in _COMMON | _UNREAD | _KEYS[form]
            and value is not None
            and (key, value) != ("partial_rotary_factor", 1)
        ):
            refuse(key, value)
    # In fp32 and in transformers' order: at a late position, the last bit of a frequency shows.
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / np.float32(head_size)
    periods = (parameters["rope_theta"] ** exponents.astype(np.float64)).astype(np.float32)
    plain = 1 / periods
    trained = parameters.get("original_max_position_embeddings") or positions
    factor = parameters.get("factor") or positions / trained
    if form == "longrope":
        gain = parameters.get("attention_factor") or math.sqrt(1 + math.log(max(factor, 1)) / math.log(trained))
        long, short = (1 / (np.array(parameters[key], np.float32) * periods) for key in ("long_factor", "short_factor"))
        return RotaryPositions(tuple(long.tolist()), positions, gain, 0, trained, tuple(short.tolist()))
    slowed, gain = np.full(len(plain), float(form == "linear")), 1.0  # how far each is divided by `factor`
    if form == "llama3":
        turns, low, high = trained * plain / math.tau, parameters["low_freq_factor"], parameters["high_freq_factor"]
        slowed = np.clip((high - turns) / (high - low), 0, 1)
    elif form == "yarn":
        slowed = _yarn_ramp(parameters, len(plain), trained)
        gain = parameters.get("attention_factor") or yarn_gain(factor)
    frequencies = (plain * (1 - slowed + slowed / factor)).astype(np.float32)
    return RotaryPositions(tuple(frequencies.tolist()), positions, gain)


def yarn_gain(factor: float, strength: float = 1.0) -> float:
    return 1 + 0.1 * strength * math.log(max(factor, 1))


def _yarn_ramp(parameters: Parameters, pairs: int, trained: int) -> np.ndarray:
    """YaRN (Peng et al., 2023) keeps the pairs that turned often in training, and slows those that did not."""
    turns = np.array([parameters.get("beta_fast") or 32, parameters.get("beta_slow") or 1])
    first, last = pairs * np.log(trained / math.tau / turns) / math.log(parameters["rope_theta"])
    if parameters.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    return np.clip((np.arange(pairs) - first) / (last - first or 1e-3), 0, 1)


def rotary_table(rotary: RotaryPositions) -> np.ndarray:
    """[positions, head size]: the cosine of each pair's angle, and then the sines.

    It is for heads whose channels are in `paired_order`. With LongRoPE, the rows of a short sequence come first.
    """
    runs = [(rotary.short_length, rotary.short_frequencies), (rotary.positions, rotary.frequencies)]
    angles = [np.outer(np.arange(count, dtype=np.float32), np.array(each, np.float32)) for count, each in runs if count]
    wide = np.concatenate(angles, dtype=np.float64)
    still = np.zeros((len(wide), rotary.still_pairs))
    parts = rotary.gain * np.cos(wide), 1 + still, rotary.gain * np.sin(wide), still
    return np.concatenate(parts, axis=1, dtype=np.float32)


def paired_order(rotary: RotaryPositions, attention: Attention) -> np.ndarray:
    """An order of the joined queries', keys' and values' channels in which each pair is half a head apart.

    The order of a head's channels does not change its scores, so a part of a head needs no operator of its own.
    """
    turned, still = len(rotary.frequencies), rotary.still_pairs
    order = np.arange(sum(attention.widths)).reshape(-1, attention.head_size)
    heads = order[: attention.heads + attention.kv_heads]
    low, high, first_still, last_still = np.split(heads, np.cumsum([turned, turned, still]), axis=1)
    heads[:] = np.concatenate((low, first_still, high, last_still), axis=1)
    return order.ravel()


def growth_table(growth: QueryGrowth) -> np.ndarray:
    """[positions, 1]: the factor of each query."""
    return (1 + growth.rate * np.log1p(np.arange(growth.positions)[:, None] // growth.period)).astype(np.float32)
