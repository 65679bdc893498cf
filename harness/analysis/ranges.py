"""Version ranges, such as `executorch>=1.0,<1.4.1, torch>=2.9`.

Versions are compared in plain order, so a nightly counts as earlier than the release that it leads
to: `<1.7.0` holds 1.7.0.dev20260820, which pip's rules would leave out of it.
"""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.analysis.lanes import public_version

_TESTS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_CLAUSE = re.compile(rf"\s*([A-Za-z][\w.-]*)?\s*({'|'.join(_TESTS)})\s*(\S+)\s*")
_version = cache(public_version)


@dataclass(frozen=True)
class VersionRange:
    clauses: tuple[tuple[str, str, Version], ...]

    @classmethod
    def parse(cls, text: str) -> "VersionRange":
        """A clause without a name is about the package before it, or else executorch."""
        clauses, package = [], "executorch"
        for part in filter(str.strip, text.split(",")):
            found = _CLAUSE.fullmatch(part)
            if not (found and (version := public_version(found[3]))):
                raise ValueError(f"{part.strip()!r} is not a bound such as executorch>=1.0")
            package = canonicalize_name(found[1] or package)
            clauses.append((package, found[2], version))
        return cls(tuple(clauses))

    def holds(self, versions: Mapping[str, str]) -> bool:
        return all(
            (version := _version(versions.get(package))) and _TESTS[test](version, bound)
            for package, test, bound in self.clauses
        )
