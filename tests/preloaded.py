"""What every dbt command works out for itself, done once in the process that the tests fork them from."""

import gc

import dbt.adapters.duckdb
import dbt.cli.main
import dbt.task.build  # noqa: F401
import pandas  # noqa: F401
import pytest  # noqa: F401
from dbt.adapters.duckdb.credentials import DuckDBCredentials
from dbt.artifacts import resources
from dbt.contracts import project
from dbt.contracts.graph import nodes, unparsed

import tests.shifted_clock  # noqa: F401

VALIDATED = (
    *(DuckDBCredentials, project.Project, project.ProjectFlags, project.PackageConfig, project.ProfileConfig),
    *(nodes.ModelNode, nodes.SeedNode, nodes.GenericTestNode, nodes.HookNode),
    *(unparsed.UnparsedSourceDefinition, unparsed.UnparsedModelUpdate, unparsed.UnparsedExposure),
    *(resources.ModelConfig, resources.SeedConfig, resources.TestConfig, resources.SourceConfig),
)

for kind in VALIDATED:
    kind.json_schema()  # dbt caches these, and spends a third of a small command on them
gc.freeze()
