"""The table of search metrics agrees with itself and with the shipped firmware."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack.machine.assembler import get_shipped_rom
from neuralrack.machine.metrics import SEARCH_METRICS
from neuralrack.machine.microcode import Operation, Routine


@pytest.mark.parametrize("metric", SEARCH_METRICS.values(), ids=SEARCH_METRICS)
def test_metric_properties_are_consistent(metric):
    differences = np.arange(-255, 256)
    distances = metric.element_distance(differences)
    assert_array_equal(distances, np.abs(differences) ** metric.power)
    assert distances.max() == metric.max_element_distance
    words = get_shipped_rom("sign", metric.name).get_routine(Routine.SEARCH)
    assert any(word.operation == Operation.MULTIPLY for word in words) == metric.needs_multiplier
