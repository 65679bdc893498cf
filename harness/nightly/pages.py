"""Deploys the site to GitHub Pages under a version that changes with the results.

actions/deploy-pages always sends GITHUB_SHA, which no night moves, and Pages goes on serving the
first deployment of a version. A version must be a real commit, so the data branch's is used.
"""

import os
import time

import requests

from harness.errors import IncompleteError, UsageError
from harness.github import GitHub

_FAILED = (
    "deployment_failed",
    "deployment_content_failed",
    "deployment_cancelled",
    "deployment_lost",
)
# Pages itself gives up after ten minutes.
_POLLS, _SECONDS_BETWEEN = 120, 5


def deploy(github: GitHub, artifact: int, commit: str) -> str:
    """Gives the site's address, once it is served."""
    path = f"/repos/{_variable('GITHUB_REPOSITORY')}/pages/deployments"
    fields = {"artifact_id": artifact, "pages_build_version": commit, "oidc_token": _id_token()}
    made = github.post(path, fields)
    for _ in range(_POLLS):
        status = github.get(f"{path}/{made.get('id') or commit}")["status"]
        if status == "succeed":
            return str(made["page_url"])
        if status in _FAILED:
            break
        time.sleep(_SECONDS_BETWEEN)
    raise IncompleteError(f"Pages did not deploy the site: {status}")


def _id_token() -> str:
    url = _variable("ACTIONS_ID_TOKEN_REQUEST_URL")
    headers = {"Authorization": f"Bearer {_variable('ACTIONS_ID_TOKEN_REQUEST_TOKEN')}"}
    try:
        response = requests.get(url, headers=headers, timeout=30)
        response.raise_for_status()
        return str(response.json()["value"])
    except requests.RequestException as error:
        raise IncompleteError(f"GitHub gave no ID token: {type(error).__name__}") from None


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise UsageError(f"{name} is not set; deploy from a GitHub job with `id-token: write`")
    return value
