"""The capacity, throughput and cost of racks for a training job, computed without running it."""

from .costs import CostModel
from .design import Design
from .search import Candidate, Exploration, explore_designs

__all__ = ["Candidate", "CostModel", "Design", "Exploration", "explore_designs"]
