"""A local bare repository that stands in for a project's on GitHub."""

import subprocess


def git(folder, *arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0"]
    command = ["git", "-C", folder, *settings, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_remote(bare, checkout):
    """Commit what is in `checkout`, and push it to a new repository that is then its origin."""
    git(checkout, "init", "--quiet", "--bare", "--initial-branch=main", bare)
    git(bare, "config", "uploadpack.allowFilter", "true")
    git(checkout, "init", "--quiet", "--initial-branch=main")
    git(checkout, "add", ".")
    git(checkout, "commit", "--quiet", "--message=Start")
    git(checkout, "remote", "add", "origin", bare)
    git(checkout, "push", "--quiet", "origin", "main")
    return bare
