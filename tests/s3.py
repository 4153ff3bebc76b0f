"""SeaweedFS as an S3 server on loopback. No client of the tests is left to look for another, or for a login."""

import json
import shutil
import subprocess
import uuid
from contextlib import contextmanager, suppress

import fsspec
import pytest

from breadcrumbs.engines.spark.server import listening
from tests.servers import free_port, wait_for

KEY, SECRET = "tests", "the-secret-of-the-tests"


class Bucket:
    def __init__(self):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.url, self.system = f"s3://{self.name}", fsspec.filesystem("s3", use_listings_cache=False)

    def put(self, name, text):
        self.system.pipe(f"{self.name}/{name}", text.encode())

    @contextmanager
    def logged_in_with(self, secret):
        with pytest.MonkeyPatch.context() as patched:
            patched.setenv("AWS_SECRET_ACCESS_KEY", secret)
            self.system.clear_instance_cache()
            yield
        self.system.clear_instance_cache()


def new_bucket():
    """The server finds room for a bucket at its first file, and may fail that file while it is starting."""

    def attempt():
        with suppress(OSError):
            (made := Bucket()).system.mkdir(made.name)
            made.put("probe", "x")
            made.system.rm_file(f"{made.name}/probe")
            return made

    return wait_for(attempt, "the S3 server's storage", 90)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on PATH")
    folder = tmp_path_factory.mktemp("s3")
    login = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "logins.json").write_text(json.dumps({"identities": [login]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-dir=.", "-s3.config=logins.json", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-volume.max=500", "-master.volumeSizeLimitMB=16"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    settings = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
    settings |= {"ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}", "DEFAULT_REGION": "us-east-1"}
    with (
        pytest.MonkeyPatch.context() as patched,
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        for name, value in settings.items():
            patched.setenv(f"AWS_{name}", value)
        try:
            wait_for(lambda: listening(ports["s3.port"]), "the S3 server", 60)
            yield
        finally:
            server.kill()
            fsspec.get_filesystem_class("s3").clear_instance_cache()


@pytest.fixture
def bucket(s3):
    return new_bucket()
