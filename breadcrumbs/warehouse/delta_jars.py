"""Finds the jars that give a local Spark server Delta: in a folder, or through the user's own Maven set-up."""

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
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>breadcrumbs</groupId><artifactId>delta-jars</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>io.delta</groupId><artifactId>{artifact}</artifactId><version>{version}</version></dependency>
    <dependency>
      <groupId>org.apache.hive</groupId><artifactId>hive-llap-common</artifactId><version>2.3.10</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>
</project>
"""


def jars_in(folder: Path) -> list[Path]:
    jars = sorted(folder.resolve().glob("*.jar"))
    if not any("delta-spark" in jar.name for jar in jars):
        raise UsageError(f"{folder} holds no delta-spark jar.")
    return jars


def fetch_jars(parent: Path) -> list[Path]:
    """Gives the jars for the installed pyspark. Maven copies them to a folder in `parent`, the first time."""
    spark = ".".join(version("pyspark").split(".")[:2])
    if spark not in SPARKS:
        raise BreadcrumbsError(
            f"Delta {DELTA} does not run on pyspark {spark}. Run pip install 'pyspark=={SPARKS[-1]}.*', "
            "or give the jars of a Delta that does with --jars."
        )
    artifact = f"delta-spark_{spark}_2.13"
    folder = parent / f"{artifact}-{DELTA}"
    if not folder.exists():
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            _copy_with_maven(artifact, Path(scratch)).rename(folder)  # so a killed download leaves no half of one
    return jars_in(folder)


def _copy_with_maven(artifact: str, scratch: Path) -> Path:
    maven = shutil.which("mvn")
    if maven is None:
        raise BreadcrumbsError(
            "Delta's jars are fetched with Maven, and `mvn` was not found. Install it, or give a folder with --jars."
        )
    (scratch / "pom.xml").write_text(POM.format(artifact=artifact, version=DELTA))
    goal = ("dependency:copy-dependencies", f"-DincludeGroupIds={GROUPS}", "-DoutputDirectory=jars")
    done = subprocess.run([maven, "-B", "-q", *goal], cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        said = (done.stdout + done.stderr).strip().partition("\n")[0]
        raise BreadcrumbsError(f"Maven could not fetch io.delta:{artifact}:{DELTA}. Try --jars. It said: {said}")
    return scratch / "jars"
