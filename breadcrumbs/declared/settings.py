"""Reads `breadcrumbs.yml`. Every setting is optional; the file's presence is what turns the product on."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic
import yaml
from pydantic import Field

from breadcrumbs.errors import UsageError

FILE_NAME = "breadcrumbs.yml"

Meaning = Literal["consulted", "fed"]
Storage = Literal["inline", "shared"]
Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Parsed = TypeVar("Parsed", bound=pydantic.BaseModel)


class Strict(pydantic.BaseModel):
    """Settings written by a user: a misspelt name is an error, never ignored."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)


class PythonAsset(Strict):
    """A pandas function that reads traced tables and writes one, named by its `schema.table`.

    It gets frames without capsules, in memory, and returns one. Its rows get the inputs' tags and an `opaque:python`
    entry. It is planned, replayed and closed like a model, and a dbt source that names its table reads and tests it.
    """

    function: str = Field(description="`file.py:name`, relative to the project.")
    inputs: dict[str, str] = Field(description="The model or dataset for each argument.")
    description: str = Field(default="", description="Shown in Dagster.")
    owner: str | None = Field(default=None, description="Whom lineage names.")
    columns: dict[str, list[str]] | None = Field(
        default=None, description="For lineage, the `input.column`s that make each column. Without it, all make all."
    )


class DeclaredEdge(Strict):
    """Lineage that no SQL shows, such as a report whose figures are keyed back into a source."""

    source: str = Field(alias="from", description="A name as `blast` takes it.")
    target: str = Field(alias="to", description="The same. Edges may form cycles.")


class Approval(Strict):
    """Leave for a breaking change to reach one consumer, or all of them."""

    change: str = Field(description="The id of what changes, such as `int_orders.region`.")
    by: str = Field(description="Who agreed.")
    why: str = Field(description="For the record.")
    consumer: str | None = Field(
        default=None, description="Without one, all. An exposure that lists none counts as `report:<name>`."
    )


class OpenLineage(Strict):
    """Where OpenLineage events are sent. They have reached a file and a test receiver, and never a real catalog.

    Each model that was rebuilt, patched or failed gets a START and a COMPLETE or FAIL event, with its SQL, schema, row
    count, column lineage and tags, under the parent job `breadcrumbs_build`. Tables are named as in OpenLineage's dbt
    integration. A server that is down costs five seconds and a warning, and the next run sends the events, some perhaps
    twice. One that is refused as malformed or too large is not sent again. `ledger.outbox` says which are due.
    """

    url: str | None = Field(
        default=None, description="The server. `OPENLINEAGE_URL` and `OPENLINEAGE_API_KEY` work too."
    )
    file: str | None = Field(default=None, description="JSON Lines, relative to the project.")
    namespace: str = Field(default="breadcrumbs", description="Of the jobs.")


class Settings(Strict):
    """The contents of `breadcrumbs.yml`. All of it is optional, and a misspelt name is an error.

    A model reads the cut as `var('breadcrumbs_cut')`, and plain dbt takes it in `--vars`. A capsule's `build.code_ref`
    is the git SHA and its `build.version` the dbt project's, unless `BREADCRUMBS_CODE_REF` or `BREADCRUMBS_VERSION` is
    set. `BREADCRUMBS_KEY` keys the digests of what may hold a secret, and the hashes of erased keys; without it, keys
    are made in the work folder and among the kept files.
    """

    landing: str = Field(
        default="landing",
        description="The folder or bucket where deliveries arrive, in a folder for each dataset. On Databricks it may"
        " be a volume.",
    )
    kept: str = Field(
        default=".breadcrumbs/kept",
        description="The folder or bucket for the unchanging copy of every delivered file. Back it up.",
    )
    settle_seconds: float = Field(
        default=2, ge=0, description="How long a landed file must be still to count as whole."
    )
    staging: str | None = Field(
        default=None,
        description="On Spark, a folder or bucket that the cluster can read. On Databricks, a path in a volume; by "
        "default the volume `staging` is made in the ledger's schema.",
    )
    lease_seconds: float = Field(
        default=60,
        gt=0,
        description="On Spark and Databricks, how long a writer may be silent before it counts as dead.",
    )
    ledger_schema: str = Field(
        default="ledger", description="The schema that records what was delivered, decided and built."
    )
    main_target: str | None = Field(
        default=None,
        description="Where targets share a database, the one that reads sources under their own names. The others "
        "read views in `ledger__<target>`, each at its own cut. History is shared, so only the main "
        "target may erase, decide on a delivery, apply retention or load under a changed contract. "
        "Default: the first to build or, in a warehouse of format 1, `prod` or `production`.",
    )
    select: str | None = Field(
        default=None, description="A dbt selector of the models to trace, for a pilot. Default: all."
    )
    track: bool | str = Field(
        default=False,
        description="Keep the history of sources without a contract, incremental models and dbt snapshots. `true`, as"
        " `init` writes, or a dbt selector such as `source:raw +revenue`.",
    )
    src_set: Meaning = Field(
        default="consulted",
        description="Whether a capsule names all the tags that a row consulted, or only those whose rows fed it.",
    )
    capsule_storage: Storage = Field(
        default="shared",
        description="`shared` stores each different capsule once, and makes the model's name a view. `inline` stores "
        "one on each row.",
    )
    vars: dict[str, Any] = Field(default={}, description="dbt variables for our commands.")
    python_assets: dict[str, PythonAsset] = Field(
        default={}, description="pandas functions, by the table that each writes."
    )
    edges: list[DeclaredEdge] = Field(default=[], description="Lineage that no SQL shows.")
    approvals: list[Approval] = Field(default=[], description="Breaking changes that `check-change` lets through.")
    signers: str | None = Field(
        default=None,
        description="A file in OpenSSH's `allowed_signers` format, relative to the project. Without it no signature "
        "is valid. Keep it where those who write to the warehouse cannot change it.",
    )
    approvers: Names | None = Field(
        default=None, description="Those of its principals who may approve a close. Default: all."
    )
    openlineage: OpenLineage | None = Field(default=None, description="Where lineage events go.")
    schedule: str = Field(
        default="5 0 * * *",
        pattern=r"^(\S+( +\S+){4}|@\w+)$",
        description="When Dagster moves the cut to today: cron, in UTC.",
    )
    recheck_minutes: float = Field(
        default=60, gt=0, description="How often idle sensors ask the warehouse all the same."
    )
    explorer_url: str = Field(default="http://127.0.0.1:3100", description="Where Dagster's assets link to.")

    @pydantic.field_validator("landing", "kept")
    @classmethod
    def _is_a_folder_or_bucket(cls, place: str) -> str:
        if re.match(r"\w{2,}:/", place) and not re.match(r"(s3a?|gs|abfss?)://[^/]", place):
            raise ValueError(f"{place} is a URL of an unknown kind. Give a folder, or s3://, gs:// or abfss://")
        return place


def validated(kind: type[Parsed], values: object, place: str) -> Parsed:
    try:
        return kind.model_validate(values or {})
    except pydantic.ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'all of it'}: {fault['msg']}" for fault in error.errors()
        )
        raise UsageError(f"{place}: {faults}{_nearest(kind, error)}") from None


def _nearest(kind: type[pydantic.BaseModel], error: pydantic.ValidationError) -> str:
    """Offers the settings that are spelt most like those that are not known."""
    typed = (
        str(fault["loc"][0]) for fault in error.errors() if fault["type"] == "extra_forbidden" and not fault["loc"][1:]
    )
    near = [name for one in typed for name in difflib.get_close_matches(one, list(kind.model_fields), n=1)]
    return f". Did you mean {' and '.join(near)}?" if near else ""


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None


def read_settings(project_dir: Path) -> Settings:
    path = project_dir / FILE_NAME
    return validated(Settings, read_yaml(path) if path.exists() else None, FILE_NAME)
