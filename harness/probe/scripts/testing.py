"""Keeps the errors that unittest and pytest would reduce to an exit status."""

from __future__ import annotations

import functools
import os
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.probe.failures import CaseError
from harness.probe.scripts.importing import when_imported


class TestRuns:
    """Follows the test runners that a script starts. It is also a pytest plugin."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self._has_started = self._has_passed = False
        self._module: ModuleType | None = None
        when_imported("unittest.runner", lambda module: self._follow(module.TextTestResult))
        when_imported("pytest", self._join)

    def run_pytest(self, module: ModuleType) -> None:
        """On a module that has been run, and whose file may not be Python."""
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        import pytest

        self._module = module
        stand_in = Path(tempfile.mkdtemp(), "test_script.py")
        stand_in.touch()
        pytest.main([str(stand_in), "-xsq", "--tb=no", "-p", "no:faulthandler"])

    def finish(self) -> None:
        if self.errors:
            raise self.errors[0]
        if self._has_started and not self._has_passed:
            raise CaseError("no test ran to its end: all were skipped, or none was found")

    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> Any:
        import pytest

        collector = pytest.Module.from_parent(parent, path=module_path)
        if self._module:
            collector.obj = self._module
        return collector

    def pytest_exception_interact(self, call: Any) -> None:
        error = call.excinfo.value
        if type(error).__name__ == "FixtureLookupError":
            error = CaseError(f"a test takes {error.argname}, and there is no such fixture")
        self.errors.append(error)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._has_passed |= report.when == "call" and report.passed

    def _join(self, pytest: Any) -> None:
        original = pytest.main

        @functools.wraps(original)
        def main(args: Any = None, plugins: Any = None) -> Any:
            self._has_started = True
            return original(args, [*(plugins or ()), self])

        pytest.main = main

    def _follow(self, result_class: Any) -> None:
        original = result_class.stopTestRun

        def stop(result: Any) -> None:
            self._has_started = True
            self._has_passed |= result.testsRun > len(result.skipped)
            original(result)

        result_class.stopTestRun = stop
        for name in ("addError", "addFailure", "addSubTest"):
            setattr(result_class, name, self._keeping_error(getattr(result_class, name)))

    def _keeping_error(self, original: Any) -> Any:
        def add(*args: Any) -> None:
            if args[-1]:
                self.errors.append(args[-1][1])
            original(*args)

        return add
