"""A small client for GitHub's REST API: the token, retries, rate limits and paging."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import requests

from harness.errors import IncompleteError
from harness.redaction import redact

_SERVER_FAULTS = (500, 502, 503, 504)


class GitHubError(IncompleteError):
    """`code` is the HTTP status, or None if there was no answer."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(redact(message))
        self.code = code


class GitHub:
    """Reads GITHUB_API_URL, and GITHUB_TOKEN or GH_TOKEN. Paths start with a slash."""

    def __init__(
        self,
        *,
        timeout: float = 30,
        retries: int = 3,
        longest_wait: float = 300,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._url = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._timeout = timeout
        self._retries = retries
        self._longest_wait = longest_wait
        self._sleep = sleep
        self._token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        self._session = requests.Session()
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "User-Agent": "export-harness",
                "X-GitHub-Api-Version": "2022-11-28",
            }
        )
        if self._token:
            # As `auth`, since an entry in ~/.netrc would replace a plain header.
            self._session.auth = self._authorize

    @property
    def has_token(self) -> bool:
        return bool(self._token)

    def get(self, path: str, **query: str | int) -> Any:
        return _document(self._request("GET", self._url + path, query=query))

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        """Repeated only when throttled: after any other fault it may have taken effect."""
        return _document(self._request("POST", self._url + path, body=body))

    def patch(self, path: str, body: Mapping[str, object]) -> Any:
        return _document(self._request("PATCH", self._url + path, body=body))

    def paged(self, path: str, **query: str | int) -> Iterator[Any]:
        """Every entry of a listing."""
        response = self._request("GET", self._url + path, query={"per_page": 100, **query})
        yield from _document(response)
        while following := response.links.get("next", {}).get("url"):
            if not following.startswith(f"{self._url}/"):
                raise GitHubError(f"the next page of {path} is on another server: {following}")
            response = self._request("GET", following)
            yield from _document(response)

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(
        self,
        method: str,
        url: str,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, Any] | None = None,
    ) -> requests.Response:
        attempt = 0
        while True:
            wait: float | None = None if method == "POST" else 0.5 * 2**attempt
            try:
                response = self._session.request(
                    method, url, params=query, json=body, timeout=self._timeout
                )
            except requests.RequestException as fault:
                error = GitHubError(f"cannot reach {self._url}: {type(fault).__name__}")
            else:
                # A redirect can turn a POST into a GET, which would pass for success.
                if response.ok and response.request.method == method:
                    return response
                error = _refusal(method, url, response)
                if response.status_code not in _SERVER_FAULTS:
                    wait = _throttled_for(response, attempt)
            if wait is None or wait > self._longest_wait or attempt == self._retries:
                raise error
            self._sleep(wait)
            attempt += 1


def _throttled_for(response: requests.Response, attempt: int) -> float | None:
    """Seconds to wait, in the order of GitHub's guidance; None if this is no rate limit."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdigit():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in headers:
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return 60.0 * (1 << attempt)
    return None


def _refusal(method: str, url: str, response: requests.Response) -> GitHubError:
    reason = f"it moved to {response.url}" if response.ok else response.text[:500]
    code = response.history[0].status_code if response.ok else response.status_code
    return GitHubError(f"GitHub answered {code} to {method} {url}: {reason}", code)


def _document(response: requests.Response) -> Any:
    try:
        return response.json() if response.content else None
    except requests.JSONDecodeError:
        raise GitHubError(f"{response.url} did not answer in JSON", response.status_code) from None
