"""The option that shows neurons as images."""

from rich_click import option

from neuralrack import InputError

from ...reports.images import ImageShape, validate_image_shape
from ...settings import parse_shape

image_shape_option = option(
    "--image-shape",
    metavar="HxW",
    help="Draw the neurons as images of this height and width; HxWx3 for RGB.",
)


def parse_image_shape(text: str | None, order: int, has_picture: bool = True) -> ImageShape | None:
    """Parse `--image-shape` for vectors of `order` elements."""
    if text is None:
        return None
    if not has_picture:
        raise InputError("--image-shape needs --picture FILE.png")
    return validate_image_shape(parse_shape(text), order)
