"""The `harness` command. It imports nothing slow until Ctrl-C is taken care of."""

import gc
import importlib
import keyword
import os
import signal
import sys
from collections.abc import Callable

from harness.errors import INTERRUPTED

# Only the chosen command's module is imported, which keeps `--help` and the small commands quick.
_COMMANDS = {
    "init": "Set a repository up: a first case, the workflows and ignore rules.",
    "run": "Export, lower and run cases on stacks, and compare with eager.",
    "bisect": "Find the build and the package that changed an outcome.",
    "diff": "Show what changed between two stacks.",
    "show": "Show one case's history and its failure in full.",
    "accept": "Add the current failures to known.toml.",
    "repro": "Write a verified standalone script and issue text for a failure.",
    "explore": "Look for new bugs with generated programs.",
    "report": "Render the history as a static site.",
    "flows": "List the flows, and how far each goes on a stack and this machine.",
    "pin": "Lock releases and nightlies.",
    "stacks": "List and prune the built environments.",
    "publish": "Keep one GitHub issue per confirmed regression.",
    "nightly": "The steps of the scheduled job.",
    "export": "Write the history as text.",
    "import": "Merge exported histories into the database.",
}


def _application(chosen: str | None) -> Callable[..., object]:
    import typer

    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
        help="A regression harness for torch.export and ExecuTorch.",
    )
    for name, summary in _COMMANDS.items():
        if name != chosen:
            app.command(name, help=summary)(lambda: None)
            continue
        module = importlib.import_module(f"harness.cli.{name}{'_' * keyword.iskeyword(name)}")
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name)
        else:
            app.command(name)(module.command)
    return app


def main() -> None:
    usual = signal.getsignal(signal.SIGINT)
    # Outside the command there is nothing to clean up, and an import can swallow an exception.
    abrupt = usual if usual == signal.SIG_IGN else lambda *_: os._exit(INTERRUPTED)
    signal.signal(signal.SIGINT, abrupt)
    from harness.cli.handling import errors_as_messages

    with errors_as_messages():
        # Imports leave no garbage, and looking for it takes a quarter of their time.
        gc.disable()
        application = _application(sys.argv[1] if len(sys.argv) > 1 else None)
        gc.freeze()
        gc.enable()
        try:
            signal.signal(signal.SIGINT, usual)
            application(prog_name="harness")
        finally:
            signal.signal(signal.SIGINT, abrupt)
