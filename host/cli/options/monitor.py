"""The options of `monitor` and `trace`, which observe the run that `train` would make."""

from collections.abc import Callable
from pathlib import Path

from neuralrack.speech.frontend import FrontEnd

from ...instruments.monitor import Monitor
from ...io.columns import ColumnSelection
from ...io.datasets import Dataset
from ...run import resolve_for_data
from ...settings import Settings
from ..reading import read_with_progress
from . import data_argument, option_group
from .speech import front_end_options
from .table import training_table_options
from .training import training_options

type MonitorFactory = Callable[[], Monitor]


def create_monitor(dataset: Dataset, settings: Settings) -> Monitor:
    vectors = dataset.get_usable_vectors()
    resolved = resolve_for_data(settings, dataset.front_end, len(vectors))
    return Monitor(vectors, resolved, dataset.schema)


@option_group("open_monitor")
@data_argument
@training_table_options
@training_options()
@front_end_options()
def monitor_options(
    inputs: tuple[Path, ...], selection: ColumnSelection, settings: Settings, front_end: FrontEnd
) -> MonitorFactory:
    """Defer reading the inputs until the command has validated its own options."""

    return lambda: create_monitor(read_with_progress(inputs, front_end, selection), settings)
