"""The connection to indexes: timeouts, retries, credentials, and errors that name the cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.exceptions import InvalidSchema, InvalidURL, MissingSchema
from urllib3.util import Retry

from harness.errors import IncompleteError, UsageError
from harness.redaction import redact


class Absent(IncompleteError):
    """403 or 404. PyTorch's server answers 403 for what it does not have."""


def session() -> requests.Session:
    # uv's own variables, so that one setting governs every download.
    retries = Retry(
        total=int(os.environ.get("UV_HTTP_RETRIES") or 3),
        backoff_factor=0.5,
        status_forcelist=(408, 429, 500, 502, 503, 504),
        respect_retry_after_header=False,
        raise_on_status=False,
    )
    made = requests.Session()
    for scheme in ("http://", "https://"):
        made.mount(scheme, HTTPAdapter(max_retries=retries))
    return made


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def with_credentials(url: str, index: str) -> str:
    """`url` with the index's credentials, if it is on the index's own server."""
    parts, home = urlsplit(url), urlsplit(index)
    same = (parts.scheme, parts.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return parts._replace(netloc=home.netloc).geturl() if same else url


@contextmanager
def fetch(
    client: requests.Session, url: str, headers: dict[str, str] | None = None
) -> Iterator[requests.Response]:
    """A streamed response. A fault while it is read is reported like one while connecting."""
    timeout = float(os.environ.get("UV_HTTP_TIMEOUT") or 30)
    try:
        with client.get(url, headers=headers, stream=True, timeout=timeout) as response:
            if not response.ok:
                kind = Absent if response.status_code in (403, 404) else IncompleteError
                raise kind(redact(f"{url} answered {response.status_code} {response.reason}"))
            yield response
    except (InvalidSchema, InvalidURL, MissingSchema):
        # Not shown: in an address that cannot be parsed, nothing tells where the password is.
        raise UsageError(
            "an index's or a wheel's address is not a valid http(s) URL; "
            "in a password, write / as %2F, ? as %3F and # as %23"
        ) from None
    except requests.RequestException as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise IncompleteError(redact(f"cannot reach {url}: {cause}")) from None
