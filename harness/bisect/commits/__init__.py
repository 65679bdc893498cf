"""From the package to the commit, with no build."""
