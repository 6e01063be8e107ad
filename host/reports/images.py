"""Neurons' weights as images."""

from collections.abc import Sequence
from math import prod

from neuralrack._util.arrays import Floats
from neuralrack.errors import InputError, validate_int

type ImageShape = tuple[int, ...]


def validate_image_shape(image_shape: Sequence[int], order: int) -> ImageShape:
    """Return (height, width, channels), or raise `InputError` unless it has `order` elements."""
    if not isinstance(image_shape, Sequence) or len(image_shape) not in (2, 3):
        raise InputError(
            f"the image shape must be (height, width) or (height, width, 3), not {image_shape!r}"
        )
    shape = tuple(validate_int("a side of the image", side, 1, 1 << 30) for side in image_shape)
    if shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"an image has 1 or 3 channels, not {shape[2]}")
    if prod(shape) != order:
        text = "x".join(map(str, shape))
        raise InputError(
            f"the image shape {text} has {prod(shape):,} elements, and the vectors have {order:,}"
        )
    return (*shape, 1)[:3]


def reshape_to_images(centres: Floats, image_shape: Sequence[int]) -> Floats:
    """Return a view of `centres` as [neuron, row, column, channel]."""
    return centres.reshape(-1, *validate_image_shape(image_shape, centres.shape[1]))
