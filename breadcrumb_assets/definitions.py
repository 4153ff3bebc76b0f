"""Gives `dagster dev` and `breadcrumbs ui` the project in BREADCRUMBS_PROJECT, or else the example."""

import os

import dagster as dg

from breadcrumb_assets.defs import build_defs
from breadcrumb_assets.example import DEFAULT_DIR, write_example


@dg.definitions
def defs() -> dg.Definitions:
    directory, target = os.environ.get("BREADCRUMBS_PROJECT"), os.environ.get("BREADCRUMBS_TARGET")
    if directory is None and not DEFAULT_DIR.exists():
        write_example(DEFAULT_DIR, target=target)
    return build_defs(directory or DEFAULT_DIR, target)
