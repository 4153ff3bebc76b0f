"""Finds the jars that a local Spark server needs beyond pyspark's: in a folder, or through the user's own Maven."""

import shutil
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from breadcrumbs.errors import BreadcrumbsError, UsageError

DELTA = "4.4.1"
SPARKS = ("4.0", "4.1", "4.2")  # that this release is built for
GROUPS = "io.delta,io.unitycatalog,org.apache.hive"  # Spark ships the rest of what they need, in versions of its own
# Spark 4 leaves out Hive's LLAP jar, which its Thrift server sometimes needs when sessions close at the same time.
# Without it that session fails, and each later one that needs it waits for ever.
HIVE = "hive-llap-common-2.3.10"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>breadcrumbs</groupId><artifactId>spark-jars</artifactId><version>0</version>
  <dependencies>
    {delta}
    <dependency>
      <groupId>org.apache.hive</groupId><artifactId>hive-llap-common</artifactId><version>2.3.10</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>io.delta</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def jars_in(folder: Path) -> list[Path]:
    jars = sorted(folder.resolve().glob("*.jar"))
    if not any("delta-spark" in jar.name for jar in jars):
        raise UsageError(f"{folder} holds no delta-spark jar. Put it there, or give --delta to have Maven fetch it.")
    return jars


def with_hive_jar(jars: list[Path], parent: Path) -> list[Path]:
    """Adds Hive's LLAP jar, unless it is among them. Maven copies it to a folder in `parent`, the first time."""
    if any(jar.name.startswith("hive-llap-common") for jar in jars):
        return jars
    return [*jars, *_fetched(parent / HIVE, "").resolve().glob("*.jar")]


def fetch_jars(parent: Path) -> list[Path]:
    """Gives the jars for the installed pyspark. Maven copies them to a folder in `parent`, the first time."""
    spark = ".".join(version("pyspark").split(".")[:2])
    if spark not in SPARKS:
        raise BreadcrumbsError(
            f"Delta {DELTA} does not run on pyspark {spark}. Run pip install 'pyspark=={SPARKS[-1]}.*', "
            "or give the jars of a Delta that does with --jars."
        )
    artifact = f"delta-spark_{spark}_2.13"
    return jars_in(_fetched(parent / f"{artifact}-{DELTA}", DEPENDENCY.format(artifact, DELTA)))


def _fetched(folder: Path, delta: str) -> Path:
    if folder.exists():
        return folder
    way_out = f"put {folder.name}.jar and what it needs in the folder {folder}"
    if (maven := shutil.which("mvn")) is None:
        raise BreadcrumbsError(f"Jars are fetched with Maven, and `mvn` was not found. Install it, or {way_out}.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        Path(scratch, "pom.xml").write_text(POM.format(delta=delta))
        goal = ("dependency:copy-dependencies", f"-DincludeGroupIds={GROUPS}", "-DoutputDirectory=jars")
        done = subprocess.run([maven, "-B", "-q", *goal], cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            said = (done.stdout + done.stderr).strip().partition("\n")[0]
            raise BreadcrumbsError(f"Maven could not fetch {folder.name}. Instead, {way_out}. It said: {said}")
        Path(scratch, "jars").rename(folder)  # so a killed download leaves no half of one
    return folder
