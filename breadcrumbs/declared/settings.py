"""Reads `breadcrumbs.yml`. Every setting is optional; the file's presence is what turns the product on."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic
import yaml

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
    """A pandas function that reads traced tables and writes one."""

    function: str  # file.py:name, relative to the project
    inputs: dict[str, str]  # argument name -> model or dataset
    description: str = ""
    owner: str | None = None
    columns: dict[str, list[str]] | None = None  # output column -> the `input.column`s it is made of


class DeclaredEdge(Strict):
    """Lineage that no SQL shows, such as a report whose figures are keyed back into a source."""

    source: str = pydantic.Field(alias="from")
    target: str = pydantic.Field(alias="to")


class Approval(Strict):
    """Leave for a breaking change to reach one consumer, or all of them."""

    change: str
    by: str
    why: str
    consumer: str | None = None


class OpenLineage(Strict):
    """Where OpenLineage events are sent."""

    url: str | None = None
    file: str | None = None  # JSON Lines, relative to the project
    namespace: str = "breadcrumbs"


class Settings(Strict):
    """The contents of `breadcrumbs.yml`."""

    landing: str = "landing"
    kept: str = ".breadcrumbs/kept"  # the unchanging copy of every delivered file
    settle_seconds: float = pydantic.Field(2, ge=0)  # how long a landed file must be still to count as whole
    staging: str | None = None  # Spark and Databricks: a folder or volume that the cluster can read
    lease_seconds: float = pydantic.Field(default=60, gt=0)  # after which a silent writer is dead
    ledger_schema: str = "ledger"
    main_target: str | None = None  # where targets share a database, the one whose cut the sources' own names show
    select: str | None = None
    track: bool | str = False  # or a dbt selector of the sources and models whose history is kept
    src_set: Meaning = "consulted"
    capsule_storage: Storage = "shared"
    vars: dict[str, Any] = {}
    python_assets: dict[str, PythonAsset] = {}
    edges: list[DeclaredEdge] = []
    approvals: list[Approval] = []
    signers: str | None = None  # a file in OpenSSH's allowed_signers format, relative to the project
    approvers: Names | None = None  # those of its principals who may approve a close
    openlineage: OpenLineage | None = None
    schedule: str = pydantic.Field(default="5 0 * * *", pattern=r"^(\S+( +\S+){4}|@\w+)$")  # cron, in UTC
    recheck_minutes: float = pydantic.Field(default=60, gt=0)  # how often idle sensors ask the warehouse anyway
    explorer_url: str = "http://127.0.0.1:3100"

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
        raise UsageError(f"{place}: {faults}") from None


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None


def read_settings(project_dir: Path) -> Settings:
    path = project_dir / FILE_NAME
    return validated(Settings, read_yaml(path) if path.exists() else None, FILE_NAME)
