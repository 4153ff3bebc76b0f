"""An empty folder, for a login that may not ask about its bucket. The answers are as in adlfs' and gcsfs' source."""

from types import SimpleNamespace

import pytest

from breadcrumbs.deliveries.files.remote import Bucket
from breadcrumbs.errors import BreadcrumbsError


class HttpResponseError(Exception):
    status_code = 403


def bucket(info, ls=None):
    def raising(error):
        def call(path):
            if error:
                raise error
            return []

        return call

    found = Bucket("memory://bucket/landing")
    found.system = SimpleNamespace(find=lambda path, detail: {}, info=raising(info), ls=raising(ls))
    return found


@pytest.mark.parametrize(
    ("info", "ls"),
    [
        pytest.param(HttpResponseError("AuthorizationFailure"), None, id="an Azure SAS"),
        pytest.param(FileNotFoundError("bucket"), None, id="a GCS role, and an empty bucket"),
        pytest.param(OSError("Forbidden: b/bucket/o"), None, id="a GCS role for one folder"),
        pytest.param(PermissionError("Access Denied"), None, id="an S3 policy for one prefix"),
    ],
)
def test_the_folder_is_usable(info, ls):
    assert bucket(info, ls).files("src.item") == {}


@pytest.mark.parametrize("error", [FileNotFoundError("No such container"), TimeoutError()])
def test_a_missing_bucket_or_a_lost_answer_is_an_error(error):
    with pytest.raises(BreadcrumbsError, match="cannot be used"):
        bucket(error, error).files("src.item")
