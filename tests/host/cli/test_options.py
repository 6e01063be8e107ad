"""The declaration of commands and options, and the flags that are generated from settings."""

import subprocess
import sys
from pkgutil import iter_modules

import pytest
import rich_click as click
from support.commands import list_commands

from neuralrack import RackConfig, Timing
from neuralrack.host.cli import application, commands
from neuralrack.host.cli.options import training
from neuralrack.host.settings import OPTIONS, Option

COMMANDS = list_commands()


@pytest.fixture
def parse_settings(monkeypatch):
    """Returns the keyword arguments that a command line passes to `Settings`."""
    monkeypatch.setattr(training, "Settings", dict)

    def parse_line(line, **keywords):
        callback = training.training_options(validate=False, **keywords)(lambda settings: settings)
        return click.command("example")(callback)(line.split(), standalone_mode=False)

    return parse_line


def test_every_command_module_is_listed():
    assert list(application.commands) == [module.name for module in iter_modules(commands.__path__)]


@pytest.mark.parametrize("name", COMMANDS)
def test_parameters_are_distinct_and_documented(name):
    parameters = COMMANDS[name].params
    flags = [flag for parameter in parameters for flag in parameter.opts]
    assert len({parameter.name for parameter in parameters}) == len(parameters)
    assert len(set(flags)) == len(flags)
    assert [parameter.name for parameter in parameters if not parameter.help] == []


def test_settings_receive_only_the_given_flags(parse_settings):
    assert parse_settings("") == {}
    assert parse_settings("--shape 3x4 --seed 0 --no-shuffle --gain 0.5 --cards 2 --dma") == {
        "shape": (3, 4),
        "random_state": 0,
        "shuffle": False,
        "gain": (0.5, 0.5),
        "rack": RackConfig(cards=2, timing=Timing(dma=True)),
    }


def test_flag_overrides_the_default_of_its_command(parse_settings):
    assert parse_settings("", decay="linear") == {"decay": "linear"}
    assert parse_settings("--decay geometric", decay="linear") == {"decay": "geometric"}


def test_newly_declared_option_gets_a_flag(parse_settings, monkeypatch):
    monkeypatch.setitem(OPTIONS, "batch_size", Option("Training", 1, "Vectors per batch.", int))
    assert parse_settings("--batch-size 8") == {"batch_size": 8}


def test_help_lists_arguments_first_and_shows_the_defaults_of_its_command(cli):
    outcome = cli("experiment", "dimensionality", "--help")
    assert outcome.status == 0
    assert outcome.out.index("Arguments") < outcome.out.index("The rack")
    assert "pca]" in outcome.out
    assert "--shape" not in outcome.out


@pytest.mark.parametrize("line", ["", "syren", "trian", "train", "plan 4x4x2 --engine fast"])
def test_usage_error_exits_with_status_2(cli, line):
    assert cli(*line.split()).status == 2


def test_keyboard_interrupt_exits_with_status_130(cli, monkeypatch):
    def raise_interrupt(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(COMMANDS["asm"], "callback", raise_interrupt)
    assert cli("asm") == (130, "", "")


def test_top_level_help_imports_no_command():
    script = """if True:
        import atexit, sys
        from neuralrack.host.cli import main
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        main(["--help"])"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Train a map" in process.stdout
    assert not {"numba", "neuralrack.host.cli.commands"} & set(process.stderr.split())
