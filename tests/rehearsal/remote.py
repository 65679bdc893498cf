"""A local bare repository that stands in for a project's on GitHub."""

from tests.stacks.git_repository import GitRepository, git


def make_remote(bare, checkout):
    """Commit what is in `checkout`, and push it to a new repository that is then its origin."""
    git(checkout, "init", "--quiet", "--bare", "--initial-branch=main", bare)
    git(bare, "config", "uploadpack.allowFilter", "true")
    GitRepository(checkout).commit("Start")
    git(checkout, "remote", "add", "origin", bare)
    git(checkout, "push", "--quiet", "origin", "main")
    return bare
