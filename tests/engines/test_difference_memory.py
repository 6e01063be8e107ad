"""Cards without difference memory. test_models_agree.py draws them too."""

import pytest
from support import ROOT
from support.racks import make_random_vectors

from neuralrack import InputError, RackConfig
from neuralrack.host.controller.controller import Controller
from neuralrack.host.planning.capacity import count_cards_needed
from neuralrack.host.planning.design import Design
from neuralrack.host.settings import Settings


def test_papers_example_trains_within_an_hour_in_three_mebibytes():
    design = Design.of(Settings((32, 32), rack=RackConfig(86, difference_memory=False)), 2048)
    assert count_cards_needed(design) == 86
    assert design.rack.cards * design.rack.card_bytes <= 3 << 20
    assert design.run_seconds < 3600


def test_firmware_that_uses_diff_is_refused():
    rack, firmware = RackConfig(difference_memory=False), ROOT / "firmware" / "chebyshev.mc"
    with pytest.raises(InputError, match="uses diff, but difference_memory is false"):
        Controller(Settings(rack=rack, firmware=firmware), make_random_vectors(2, 2))
