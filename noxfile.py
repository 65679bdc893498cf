"""Sessions that call the harness. Needs only nox: the harness is installed in .nox/host."""

import hashlib
import json
import sys
from pathlib import Path
from urllib.parse import unquote

import nox

ROOT = Path(__file__).parent
HOST = ROOT / ".nox" / "host"
PYPROJECT = ROOT / "pyproject.toml"

nox.needs_version = ">=2025.2.9"
# All sessions share HOST; the harness builds the stacks' environments itself.
nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "tests"]


def matrix_stacks() -> list[str]:
    """The declared matrix, then the newest pinned nightlies of each lane."""
    settings = nox.project.load_toml(PYPROJECT)["tool"]["harness"]["stacks"]
    stacks = list(settings["matrix"])
    pinned = {unquote(lock.parent.name) for lock in ROOT.glob("results/pins/locks/*/*/*.json")}
    for lane in ("nightly:", "nightly-executorch:"):
        newest = sorted((name for name in pinned if name.startswith(lane)), reverse=True)
        stacks += reversed(newest[: settings.get("nightlies", 2)])
    return list(dict.fromkeys(stacks))


def host(session: nox.Session, *groups: str) -> Path:
    """The host's bin folder, with the harness and these dependency groups installed."""
    if sys.version_info < (3, 11):  # noqa: UP036 (nox itself runs on older versions)
        session.error("the harness needs Python 3.11 or later; install nox with that")
    tools = HOST / "bin"
    if not ((tools / "python").exists() and (tools / "uv").exists()):
        session.run(sys.executable, "-m", "venv", "--clear", HOST)
        session.run(tools / "python", "-m", "pip", "install", "--quiet", "--no-compile", "uv")
    inputs = PYPROJECT.read_bytes() + repr((ROOT, groups)).encode()
    stamp = HOST / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if not stamp.exists():
        install = ("pip", "install", "--quiet", "--python", tools / "python", "--editable", ".")
        if session.run(tools / "uv", *install, *(f"--group={group}" for group in groups)):
            stamp.touch()
    return tools


def report_afterwards(session: nox.Session) -> None:
    """Queued before the run, so that failures are rendered too."""
    arguments = [part for argument in session.posargs for part in argument.split("=", 1)]
    database = arguments[arguments.index("--db") :][:2] if "--db" in arguments else []
    session.notify("report", database)


@nox.session
@nox.parametrize("stack", [nox.param(name, id=name) for name in matrix_stacks()])
def matrix(session: nox.Session, stack: str) -> None:
    """Run the cases on one stack, then render the report."""
    report_afterwards(session)
    session.run(host(session) / "harness", "run", "--stack", stack, *session.posargs)


@nox.session
def nightly(session: nox.Session) -> None:
    """Pin tonight's builds, run the cases on them, then render the report."""
    harness = host(session) / "harness"
    pin = (harness, "pin", "--json", "nightly-executorch", "nightly")
    # One lane is still worth running when the other cannot be pinned.
    output = session.run(*pin, silent=True, stderr=None, success_codes=[0, 2, 3])
    if not output:
        session.error("nothing was pinned")
    pinned = json.loads(output)
    if stacks := [f"--stack={stack['name']}" for stack in pinned["stacks"]]:
        report_afterwards(session)
        session.run(harness, "run", *stacks, *session.posargs)
    if pinned["errors"]:
        session.error("not every lane was pinned")


@nox.session
def bisect(session: nox.Session) -> None:
    """Find what changed an outcome: nox -s bisect -- --from 1.0.0 --to 1.6.0 -k NAME."""
    session.run(host(session) / "harness", "bisect", *session.posargs)


@nox.session
def report(session: nox.Session) -> None:
    """Render the history into reports/."""
    session.run(host(session) / "harness", "report", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the harness's own tests."""
    session.run(host(session, "test") / "pytest", "-n", "2", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and import layers."""
    tools = host(session, "lint")
    session.run(tools / "ruff", "check")
    session.run(tools / "ruff", "format", "--check")
    session.run(tools / "mypy")
    session.run(tools / "lint-imports")


@nox.session
def workflows(session: nox.Session) -> None:
    """Check .github/workflows with zizmor, and with actionlint, which must be on PATH."""
    session.run("actionlint", external=True)
    session.run(host(session, "workflows") / "zizmor", "--offline", ".github")


@nox.session
def rehearsal(session: nox.Session) -> None:
    """Play the nightly workflow through six nights, on loopback servers and a local remote."""
    session.run(host(session, "test") / "python", "-m", "tests.rehearsal", *session.posargs)


@nox.session
def browser(session: nox.Session) -> None:
    """Test the report in the `chromium` on PATH."""
    session.run(host(session, "test", "browser") / "pytest", "-m", "browser", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time the harness beside its baselines; name groups after -- to time only those."""
    session.run(host(session, "test") / "python", "-m", "benchmarks", *session.posargs)
