"""Assets, checks, jobs and the command line. `build_defs(project)` gives a project's Dagster definitions."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from breadcrumb_assets.defs import build_defs

__all__ = ["build_defs"]


def __getattr__(name: str) -> Any:
    """Imports `build_defs` when it is asked for. Dagster takes seconds to import, and most commands do without."""
    if name == "build_defs":
        from breadcrumb_assets.defs import build_defs

        return build_defs
    raise AttributeError(name)
