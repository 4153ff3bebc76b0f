"""What a release has promised. surface.json may gain entries, and may never lose or change one."""

import importlib
import inspect
import json
from pathlib import Path

import click
import pytest

from breadcrumb_assets.cli.main import main
from breadcrumbs.declared.options import ModelOptions, SourceOptions
from breadcrumbs.declared.settings import Settings
from breadcrumbs.state.history.terms import Terms

PROMISED = json.loads(Path(__file__).with_name("surface.json").read_text())
SETTINGS = {"breadcrumbs.yml": Settings, "contract": Terms, "model": ModelOptions, "source": SourceOptions}


def flags(name):
    command = main.get_command(click.Context(main), name)
    return sorted(option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts))


def test_every_command_and_flag_is_there_and_is_pinned():
    assert {name: flags(name) for name in main.list_commands(click.Context(main))} == PROMISED["commands"]


@pytest.mark.parametrize("name", PROMISED["python"])
def test_a_python_name_keeps_its_parameters(name):
    module, _, attribute = name.rpartition(".")
    found = getattr(importlib.import_module(module), attribute)
    promised = PROMISED["python"][name]
    assert callable(found) and (not promised or list(inspect.signature(found).parameters)[: len(promised)] == promised)


@pytest.mark.parametrize("place", SETTINGS)
def test_settings_keep_their_names(place):
    assert set(PROMISED["settings"][place]) <= set(SETTINGS[place].model_fields)
