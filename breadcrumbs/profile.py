"""A dbt target's connection settings, read without the seconds that importing dbt costs."""

import os
from pathlib import Path
from typing import Any

from breadcrumbs.errors import UsageError
from breadcrumbs.settings import read_yaml


def find_profiles_dir(project_dir: Path) -> Path:
    """The folder dbt itself would choose."""
    if chosen := os.environ.get("DBT_PROFILES_DIR"):
        return Path(chosen).resolve()
    return project_dir if (project_dir / "profiles.yml").exists() else Path.home() / ".dbt"


def read_profile(project_dir: Path) -> dict[str, Any]:
    name = rendered(read_yaml(project_dir / "dbt_project.yml").get("profile"))
    path = find_profiles_dir(project_dir) / "profiles.yml"
    profiles = (read_yaml(path) if path.exists() else None) or {}
    if name not in profiles:
        raise UsageError(f"The dbt profile '{name}' is not in {path}.")
    return profiles[name]


def rendered(value: Any) -> Any:
    """`value` with its Jinja filled in from the environment."""
    if isinstance(value, dict):
        return {key: rendered(item) for key, item in value.items()}
    if not (isinstance(value, str) and "{{" in value):
        return value
    from jinja2 import Environment

    jinja = Environment()
    jinja.filters.update(dict.fromkeys(("as_number", "as_bool", "as_text", "as_native"), str))
    return jinja.from_string(value).render(env_var=_env_var)


def _env_var(name: str, default: object = None) -> object:
    value = os.environ.get(name, default)
    if value is None:
        raise UsageError(f"The dbt profile needs the environment variable {name}.")
    return value
