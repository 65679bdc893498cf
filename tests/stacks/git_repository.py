"""A git repository for a test to commit to."""

import subprocess


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    options = [part for setting in [*settings, "gc.auto=0"] for part in ("-c", setting)]
    command = ["git", *options, "-C", folder, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class GitRepository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        return git(self.folder, *arguments).strip()

    def write(self, files):
        """Path -> its text; a pair of texts to replace one by the other; or None to delete it."""
        for path, content in files.items():
            file = self.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            elif isinstance(content, tuple):
                assert content[0] in file.read_text(), f"{path} has no {content[0]!r}"
                file.write_text(file.read_text().replace(*content))
            else:
                file.write_text(content)

    def commit(self, title, files=()):
        self.write(dict(files))
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", title)
        return self.git("rev-parse", "HEAD")

    def copy_wheel(self, package):
        """Write the Python files of an installed executorch, laid out as upstream's are."""
        files = (f for f in package.glob("*/**/*") if f.suffix in (".py", ".fbs", ".yaml"))
        wanted = (
            f
            for f in files
            if not {"examples", "test", "tests"} & set(f.parts[len(package.parts) :])
        )
        self.write({file.relative_to(package): file.read_text() for file in wanted})
