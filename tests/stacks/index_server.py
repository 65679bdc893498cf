"""Loopback stand-ins for PyPI (under /simple) and for PyTorch's indexes (under /whl)."""

import base64
import hashlib
import json
import re
from urllib.parse import quote, unquote

from packaging.utils import parse_wheel_filename

from tests.stacks.loopback import Loopback, Reply

CHANNELS = {"nightly": "/whl/nightly/cpu", "test": "/whl/test/cpu", "cpu": "/whl/cpu"}


class IndexServer(Loopback):
    """Wheels are (file name, bytes or a Path).

    As on PyTorch's server: plain HTML in text order, no hashes for nightlies, 403 for whatever is
    unknown and for a literal plus, and only the highest versions listed while all are served.
    """

    def __init__(self):
        super().__init__()
        self.files = {}
        self.listed_versions = 60
        self.ranges = True
        self.credentials = None  # "user:password"
        self._releases = {}
        self._links = {}

    @property
    def pypi(self):
        return f"{self.url}/simple"

    @property
    def nightly(self):
        return self.url + CHANNELS["nightly"]

    def release(self, wheel, day):
        """Publish on the package index."""
        filename, content = wheel
        self.files[f"/files/{filename}"] = content
        self._releases.setdefault(parse_wheel_filename(filename)[0], {})[filename] = day

    def publish(self, wheel, channel="nightly", host=None):
        """Publish on one of PyTorch's indexes; with `host`, the file is on that other server."""
        filename, content = wheel
        path = f"{CHANNELS[channel]}/{filename}"
        (host or self).files[path] = content
        href = (host.url if host else "") + quote(path)
        if channel != "nightly":
            href += f"#sha256={hashlib.sha256(_bytes(content)).hexdigest()}"
        page = f"{CHANNELS[channel]}/{parse_wheel_filename(filename)[0]}/"
        self._links.setdefault(page, {})[filename] = href

    def answer(self, request):
        if self.credentials:
            expected = f"Basic {base64.b64encode(self.credentials.encode()).decode()}"
            if request.headers.get("Authorization") != expected:
                return Reply(401)
        if project := re.fullmatch(r"/simple/([^/]+)/", request.path):
            return self._package_page(project[1])
        if request.path in self._links:
            return self._pytorch_page(self._links[request.path])
        if "+" in request.path or unquote(request.path) not in self.files:
            return Reply(403)
        return self._file(self.files[unquote(request.path)], request.headers.get("Range"))

    def _package_page(self, project):
        if project not in self._releases:
            return Reply(404)
        files = [
            {
                "filename": filename,
                "url": f"/files/{quote(filename)}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "size": len(content),
                "upload-time": f"{day}T12:00:00Z",
            }
            for filename, day in self._releases[project].items()
            for content in [_bytes(self.files[f"/files/{filename}"])]
        ]
        page = {"meta": {"api-version": "1.1"}, "name": project, "files": files}
        kind = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
        return Reply(200, json.dumps(page).encode(), kind)

    def _pytorch_page(self, links):
        versions = {name: parse_wheel_filename(name)[1] for name in links}
        listed = sorted(set(versions.values()))[-self.listed_versions :]
        names = sorted(name for name in links if versions[name] in listed)
        anchors = "".join(f'<a href="{links[name]}">{name}</a><br/>\n' for name in names)
        page = f"<!DOCTYPE html><html><body>\n{anchors}</body></html>"
        return Reply(200, page.encode(), {"Content-Type": "text/html"})

    def _file(self, content, wanted):
        content = _bytes(content)
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", wanted or "")
        if not (span and self.ranges):
            return Reply(200, content)
        start, end = int(span[1]), min(int(span[2]), len(content) - 1)
        where = {"Content-Range": f"bytes {start}-{end}/{len(content)}"}
        return Reply(206, content[start : end + 1], where)


def _bytes(content):
    return content if isinstance(content, bytes) else content.read_bytes()
