"""Builds the wheel of a package that a case requires by its folder."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from harness.digests import digest
from harness.project import Project
from harness.stacks.files import locked
from harness.stacks.uv import Uv


def built_wheel(project: Project, uv: Uv, source: Path, external: Path | None) -> Path:
    """Built from a copy: a build litters its folder, and picks up the litter of the last."""
    files, python = _source_files(project, source), str(external or uv.python)
    hashes = {str(f): hashlib.sha256((source / f).read_bytes()).hexdigest() for f in files}
    key = digest(hashes, python)
    folder = project.cache / "layers" / "built" / key
    with locked(project.cache / "guards" / f"layer-{key}"):
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                copy = Path(scratch, source.name)
                for file in files:
                    (copy / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(source / file, copy / file)
                if (source / ".git").exists():
                    # For backends that take the version from git.
                    (copy / ".git").symlink_to(source / ".git")
                build = ("build", "--wheel", "--python", python, "--out-dir", "../.wheel")
                uv.run(*build, doing=f"build {source}", cwd=copy)
                Path(scratch, ".wheel").rename(folder)
        os.utime(folder)
    return next(folder.glob("*.whl"))


def _source_files(project: Project, source: Path) -> list[Path]:
    outputs = {project.results, project.reports, project.cache}
    outputs |= {source / "build", source / "dist"}

    def is_source(path: Path) -> bool:
        generated = path.name == "__pycache__" or path.suffix == ".egg-info"
        hidden = path.name.startswith(".")
        return not (hidden or generated or path in outputs or (path / "pyvenv.cfg").exists())

    found = []
    for folder, folders, files in os.walk(source, followlinks=True):
        folders[:] = [name for name in folders if is_source(Path(folder, name))]
        paths = [Path(folder, name) for name in files if name != ".git"]
        found += [path.relative_to(source) for path in paths if path.is_file()]
    return found
