"""Finds the word or the phones that a recording is known to contain."""

from math import inf

from neuralrack import InputError
from neuralrack._util.output_guard import is_generated
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import Labels, label_file_of
from neuralrack.speech.phones import PAUSES

from ..io.annotation import AnnotationOptions, Recording
from ..io.corpus import read_recording_labels


def read_truth(
    recording: Recording,
    unit: str,
    options: AnnotationOptions,
    front_end: FrontEnd,
    seconds: float = inf,
) -> str | Labels | None:
    """Return the phones, or the word of the path or of a label file with one. None if unknown."""
    if unit == "word" and recording.word:
        return recording.word
    directory = options.label_directory
    path = label_file_of(directory / recording.name if directory else recording.path)
    if not (path and options.use_label_files):
        return None
    if is_generated(path):
        raise InputError(
            f"{path}: it holds a recogniser's answers; once you have checked them, save the "
            "TextGrid in Praat, or remove the comment line of a .lab file"
        )
    labels = read_recording_labels(path, options.tier, recording.path, seconds, front_end)
    if unit == "phone":
        return labels
    words = [segment.label for segment in labels.segments if segment.label.lower() not in PAUSES]
    return words[0] if len(words) == 1 else None
