"""A loopback stand-in for GitHub's REST API. Point GITHUB_API_URL at its `url`."""

import base64
import json
import re
from urllib.parse import urlencode

from tests.stacks.loopback import Loopback, Reply


def json_reply(document, status=200, headers=()):
    return Reply(
        status, json.dumps(document).encode(), {"Content-Type": "application/json", **dict(headers)}
    )


class GitHubServer(Loopback):
    """Knows commits and files. `route` adds endpoints, and `page` serves a listing."""

    def __init__(self):
        super().__init__()
        self.commits = {}  # (repository, hash) -> message
        self.files = {}  # (repository, hash, path) -> text
        self._routes = []
        self.route("GET", r"/repos/([^/]+/[^/]+)/contents/(.+)", self._file)
        self.route("GET", r"/repos/([^/]+/[^/]+)/commits/(\w+)", self._commit)

    def route(self, method, pattern, handler):
        """`handler(request, *groups)` returns a Reply."""
        self._routes.append((method, pattern, handler))

    def nightly_commit(self, repository, git_hash, main_commit, day):
        self.commits[repository, git_hash] = f"{day} nightly release ({main_commit})"

    def page(self, request, entries, next_path=None):
        size = min(int(request.query.get("per_page", 30)), 100)
        number = int(request.query.get("page", 1))
        headers = {}
        if number * size < len(entries):
            query = urlencode({**request.query, "page": number + 1})
            headers["Link"] = f'<{self.url}{next_path or request.path}?{query}>; rel="next"'
        return json_reply(entries[(number - 1) * size : number * size], headers=headers)

    def answer(self, request):
        for method, pattern, handler in self._routes:
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                return handler(request, *found.groups())
        return json_reply({"message": "Not Found"}, 404)

    def _file(self, request, repository, path):
        text = self.files.get((repository, request.query.get("ref"), path))
        if text is None:
            return json_reply({"message": "Not Found"}, 404)
        content = base64.encodebytes(text.encode()).decode()
        return json_reply({"type": "file", "encoding": "base64", "content": content})

    def _commit(self, request, repository, git_hash):
        if (repository, git_hash) not in self.commits:
            return json_reply({"message": f"No commit found for SHA: {git_hash}"}, 422)
        message = self.commits[repository, git_hash]
        return json_reply({"sha": git_hash, "commit": {"message": message}})
