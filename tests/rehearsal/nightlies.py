"""Nightlies made of a real executorch release, for a loopback index.

    builder = NightlyBuilder(folder, index, github)
    builder.publish(date(2026, 11, 9), "first")
    builder.publish(date(2026, 11, 10), "first")                   # the same contents
    builder.publish(date(2026, 11, 12), "second", WRONG_SIGMOID)

Nights of one source are twins if they fall in one Monday-to-Sunday week. They run on the release's
own torch, so in the default cache each environment costs little more than executorch's 100 MB.
"""

import base64
import csv
import hashlib
import io
import re
import shutil
import zipfile

from harness.project import Project
from harness.stacks import Stacks
from tests.stacks.fake_wheels import sha
from tests.stacks.git_repository import GitRepository

# An edit is a file, a text in it, and what replaces that text.
WRONG_SIGMOID = ("executorch/backends/xnnpack/operators/op_sigmoid.py", "XNNSigmoid", "XNNTanh")
UNIMPORTABLE = ("executorch/exir/__init__.py", "from typing import", "from typing import Gone,")
RELEASE, UPCOMING = "1.6.0", "1.7.0"
_STAMP = "executorch/version.py"
_INSTALLERS = ("INSTALLER", "REQUESTED", "RECORD", "direct_url.json")


def stack_name(day):
    return f"nightly-executorch:{day}"


class NightlyBuilder:
    """`editable` lists the edits that any night may make; all other files are compressed once."""

    def __init__(self, folder, index, github, editable=(WRONG_SIGMOID, UNIMPORTABLE)):
        self._folder, self._index, self._github = folder, index, github
        self._base = folder / "base.zip"
        self._varying, self._rows = {}, []
        # Upstream's main branch, each source's commit on it, and the commit that made each edit.
        self.repository = GitRepository(folder / "executorch")
        self.commits, self.planted = {}, {}
        stacks = Stacks(Project.find())
        with stacks.use(*stacks.resolve(RELEASE)) as environment:
            (packages,) = environment.python.parents[1].glob("lib/*/site-packages")
            self._read(packages, {_STAMP, *(path for path, _, _ in editable)})
            self.repository.copy_wheel(packages / "executorch")
        self.repository.commit("Start")

    def publish(self, day, source, *edits):
        """Publish that day's wheel, as built from the main-branch commit `commits[source]`."""
        if source not in self.commits:
            self.commits[source] = self._commit(source, edits)
        version = f"{UPCOMING}.dev{day:%Y%m%d}+cpu"
        info = f"executorch-{version}.dist-info"
        files = dict(self._varying)
        for path, old, new in edits:
            assert old in files[path], f"{path} has no {old!r}"
            files[path] = files[path].replace(old, new)
        files[_STAMP] = f"__version__ = {version!r}\ngit_version = {sha(version)!r}\n"
        files |= {f"{info}/{name}": text for name, text in self._metadata.items()}
        files[f"{info}/METADATA"] = re.sub(
            r"(?m)^Version: .*", f"Version: {version}", self._metadata["METADATA"], count=1
        )
        tag = re.search(r"(?m)^Tag: (\S+)", self._metadata["WHEEL"])[1]
        wheel = self._folder / f"executorch-{version}-{tag}.whl"
        self._write(wheel, files, f"{info}/RECORD")
        self._index.publish((wheel.name, wheel))
        self._github.nightly_commit("pytorch/executorch", sha(version), self.commits[source], day)

    def _commit(self, source, edits):
        """Undo the earlier edits, and make these among commits that change nothing that matters."""
        files = {path.removeprefix("executorch/"): text for path, text in self._varying.items()}
        del files["version.py"]
        self.repository.commit("Undo the earlier edits", files)
        self.repository.commit("Add a pass", {"exir/passes/unused.py": f"# {source}"})
        for number, edit in enumerate(edits, 101):
            change = {edit[0].removeprefix("executorch/"): edit[1:]}
            self.planted[edit] = self.repository.commit(f"Tidy up for @someone (#{number})", change)
        return self.repository.commit("Speed up a kernel", {"kernels/op_add.cpp": f"// {source}"})

    def _read(self, packages, varying):
        (info,) = packages.glob("executorch-*.dist-info")
        self._metadata = {
            file.relative_to(info).as_posix(): file.read_text()
            for file in info.rglob("*")
            if file.is_file() and file.name not in _INSTALLERS
        }
        with zipfile.ZipFile(self._base, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for row in csv.reader((info / "RECORD").read_text().splitlines()):
                if row[0] in varying:
                    self._varying[row[0]] = (packages / row[0]).read_text()
                elif row[0].startswith("executorch/"):
                    archive.write(packages / row[0], row[0])
                    self._rows.append(row)

    def _write(self, wheel, files, record):
        shutil.copy(self._base, wheel)
        rows = [*self._rows, (record, "", "")]
        with zipfile.ZipFile(wheel, "a") as archive:
            for path, text in files.items():
                data = text.encode()
                hashed = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                rows.append((path, f"sha256={hashed.decode()}", len(data)))
                archive.writestr(path, data)
            listing = io.StringIO()
            csv.writer(listing, lineterminator="\n").writerows(rows)
            archive.writestr(record, listing.getvalue())
