"""Resolves a profile and its target with dbt's own code, without loading the adapter."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from dbt.config.profile import Profile as DbtProfile
from dbt.config.profile import read_profile
from dbt.config.project import load_raw_project
from dbt.config.renderer import ProfileRenderer
from dbt_common.context import set_invocation_context
from dbt_common.exceptions import DbtBaseException

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.declared.profile import Profile
from breadcrumbs.errors import UsageError


def main() -> None:
    """Takes arguments of `dbt build`, and prints the profile as JSON."""
    from dbt.cli.main import build

    project_dir = Path(sys.argv[sys.argv.index("--project-dir") + 1])
    defaults = {"profiles_dir": str(project_dir)} if (project_dir / "profiles.yml").exists() else {}
    set_invocation_context(os.environ)
    try:
        context = build.make_context("build", sys.argv[1:], default_map=defaults)
        profile = resolve(context.params)
    except click.ClickException as error:
        sys.exit(error.format_message())
    except (DbtBaseException, UsageError) as error:
        sys.exit(str(getattr(error, "msg", error)))
    flags_set = [name for name in context.params if context.get_parameter_source(name) == ParameterSource.ENVIRONMENT]
    print(json.dumps({**vars(profile), "flags_set": flags_set}, default=str))


def resolve(flags: Mapping[str, Any]) -> Profile:
    """Finds the profile and its target. `flags` are dbt's, by their names in lower case."""
    folder, renderer = Path(flags["profiles_dir"]).resolve(), ProfileRenderer(flags.get("vars") or {})
    declared = renderer.render_value(load_raw_project(str(flags["project_dir"])).get("profile"))
    name, profiles = DbtProfile.pick_profile_name(flags.get("profile"), declared), read_profile(str(folder))
    if not isinstance(profiles.get(name), dict):
        raise UsageError(
            f"The dbt profile '{name}' is not in {folder / 'profiles.yml'}. Add it there, or set DBT_PROFILES_DIR."
        )
    targets = list(profiles[name].get("outputs") or ())
    if flags.get("target") and flags["target"] not in targets:
        raise unknown("dbt target", flags["target"], targets)
    target, connection = DbtProfile.render_profile(profiles[name], name, flags.get("target"), renderer)
    read = sorted(renderer.ctx_obj.env_vars)
    return Profile(name, str(folder), target, targets, connection, bool(flags.get("full_refresh")), read)
