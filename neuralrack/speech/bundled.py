"""The synthetic recordings that are installed with the package."""

from pathlib import Path

RECORDINGS = Path(__file__).parent / "recordings"
VOICES = ("awb", "kal", "rms", "slt")
PHRASE = "Why were you away a year, Roy?"


def phrase_recording(voice: str) -> Path:
    """Return the path of a recording of the paper's phrase.

    Parameters
    ----------
    voice : {"awb", "kal", "rms", "slt"}
        The synthetic voice.

    Returns
    -------
    Path
        A FLAC file. The .lab file of the same name has its phone times.
    """
    return RECORDINGS / voice / "roy.flac"


def get_word(recording: Path) -> str:
    """Return the word in a bundled recording, or "" for a sentence."""
    return recording.stem if recording.parent.name == "digits" else ""
