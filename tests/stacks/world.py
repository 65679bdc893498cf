"""A project on loopback servers that have a few tiny releases."""

import json
import subprocess

from harness.project import Project
from harness.stacks import Stacks
from tests.runner.cli import COMMAND
from tests.stacks.fake_wheels import executorch, wheel


class World:
    """A project, a cache and the servers. Versions start at 7, clear of the built-in locks."""

    def __init__(self, folder, index, github):
        self.root, self.cache = folder / "project", folder / "cache"
        self.index, self.github = index, github
        (self.root / "locks").mkdir(parents=True)
        (self.root / "locks/releases.json").write_text('{"format": 1, "releases": {}}')
        self.configure("")

    def configure(self, settings):
        (self.root / "pyproject.toml").write_text(f"[tool.harness.stacks]\n{settings}\n")

    def stacks(self):
        """A new object, which knows only what is on disk."""
        return Stacks(Project.find(self.root))

    def names(self, spec):
        return [pin.name for pin in self.stacks().resolve(spec)]

    def identify(self, spec):
        stacks = self.stacks()
        return stacks.identify(*stacks.resolve(spec))

    def use(self, spec):
        stacks = self.stacks()
        return stacks.use(*stacks.resolve(spec))

    def build(self, spec):
        with self.use(spec) as environment:
            return environment

    def built(self):
        return sorted(entry.manifest().name for entry in self.stacks().store.entries())

    def harness(self, *arguments):
        command = [*COMMAND, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert "Traceback" not in result.stderr, result.stderr
        result.json = json.loads(result.stdout) if "--json" in arguments else None
        return result

    def stored(self):
        """All bytes in the project and the cache."""
        files = [*self.root.rglob("*"), *self.cache.rglob("*")]
        return b"".join(f.read_bytes() for f in files if f.is_file() and not f.is_symlink())


def publish_releases(index):
    index.release(wheel("setuptools", "70.0"), "2026-01-01")
    index.release(wheel("setuptools", "90.0"), "2026-02-15")
    index.release(wheel("torchao", "0.17.0"), "2026-01-01")
    index.release(wheel("torchvision", "0.2.0", ["torch"]), "2025-01-01")
    for minor, day in enumerate(["2026-01-05", "2026-03-05", "2026-06-05"]):
        index.release(wheel(f"nvidia-lib{minor}", "1.0"), day)
        index.release(wheel("torch", f"8.{minor}.0", [f"nvidia-lib{minor}"]), day)
        index.release(wheel("torchvision", f"0.5{minor}.0", [f"torch==8.{minor}.0"]), day)
    index.release(wheel("tokens", "1.0"), "2026-03-01")
    index.release(executorch("7.0.0", ["torch>=8.0"]), "2026-01-10")
    index.release(executorch("7.0.1"), "2026-02-10")
    index.release(executorch("7.1.0", ["torch==8.1.0", "tokens"]), "2026-03-10")
