"""Helpers for tests of the command line."""

from PIL import Image

from neuralrack.host.cli import application, load_command


def list_commands():
    """Every executable command, by the words that invoke it."""
    commands = {}
    for name in application.commands:
        command = load_command(name)
        subcommands = getattr(command, "commands", {"": command})
        commands |= {f"{name} {word}".strip(): child for word, child in subcommands.items()}
    return commands


def count_colours(path):
    """The number of distinct colours in a picture. A blank figure has one."""
    with Image.open(path) as image:
        return len(image.getcolors(image.width * image.height))
