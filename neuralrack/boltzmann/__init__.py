"""Bridle and Moore's Boltzmann networks for speech patterns."""

from .exact import (
    boltzmann_distribution,
    enumerate_states,
    lowest_states,
    optimum,
    settled_distribution,
)
from .inputs import apply_biases, apply_fictional, apply_ranges, apply_thresholds, encode_ranges
from .learning import gradient, learn, learn_network, log_likelihood
from .links import Cosines, Layer, Link
from .network import Network
from .network_file import load_network, phonetic_network, save_network
from .schedule import make_default_schedule
from .spread import Spread

__all__ = [
    "Cosines",
    "Layer",
    "Link",
    "Network",
    "Spread",
    "apply_biases",
    "apply_fictional",
    "apply_ranges",
    "apply_thresholds",
    "boltzmann_distribution",
    "encode_ranges",
    "enumerate_states",
    "gradient",
    "learn",
    "learn_network",
    "load_network",
    "log_likelihood",
    "lowest_states",
    "make_default_schedule",
    "optimum",
    "phonetic_network",
    "save_network",
    "settled_distribution",
]
