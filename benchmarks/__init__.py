"""Times the harness beside what one would do without it. Run by `nox -s bench`."""
