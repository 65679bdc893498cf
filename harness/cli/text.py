"""What commands print."""

import msgspec
import typer

from harness.text import without_controls


def show(lines: list[str], err: bool = False) -> None:
    typer.echo(without_controls("\n".join(lines)), err=err)


def show_json(document: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(document)))
