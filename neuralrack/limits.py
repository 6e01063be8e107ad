"""Upper limits on input sizes. docs/training.md lists them for users."""

AXES = 6
NEURONS = 1 << 20
ORDER = 1 << 18  # keeps every distance below 2^34
CARD_ORDER = 1 << 15  # of one card's part of a vector; keeps its distance inside an int32
WEIGHT_BYTES = 1 << 30
PASSES = 10**12
CARDS = 4096
CARD_BYTES = 1 << 24
CLOCKED_MEMORY_BYTES = 1 << 32  # the clocked engine holds every byte of every card
TRACE_CLOCKS = 10**9  # about 30 GB of waveforms
ARCHIVE_BYTES = 3 << 30  # a run file holds the weights, and may hold the initial ones
TEXT_BYTES = 1 << 31  # a table is held in memory while it is read
COLUMNS = 1 << 16  # of a table, including unused ones
TABLE_VALUES = 1 << 29  # of a Parquet file, or of a table after its categories are encoded
SPARSE_VALUES = 1 << 32  # of a sparse matrix, zeros included: training holds each as a byte
LEVELS = 1000  # of one category
VALUE = 1e150  # squares of differences must stay finite
