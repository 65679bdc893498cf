"""The parser, on what real interpreters print."""

import subprocess
import sys

from harness.tracebacks import Frame, frames, frames_of, outermost_frames, split

HELPERS = "import os\ndef inner(a):\n    return 1 + a[2]\ndef abort():\n    os.abort()\n"


def printed(tmp_path, code):
    package = tmp_path / "site-packages" / "helpers.py"
    package.parent.mkdir()
    package.write_text(HELPERS)
    (tmp_path / "main.py").write_text(f"from helpers import *\n{code}")
    command = [sys.executable, "-X", "faulthandler", "main.py"]
    env = {"PYTHONPATH": str(package.parent)}
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stderr


def test_a_chain(tmp_path):
    code = "try:\n    inner([])\nexcept IndexError as e:\n    raise ValueError('no') from e"
    text = printed(tmp_path, code)
    outer, inner = frames_of(text, "IndexError")
    assert (outer.line, outer.function, outer.package) == (3, "<module>", "")
    assert (inner.source, inner.expression, inner.package) == ("return 1 + a[2]", "a[2]", "helpers")
    assert [frame.line for frame in outermost_frames(text)] == [5]
    assert "".join(p.text if isinstance(p, Frame) else p for p in split(text)) == text


def test_a_dump_ends_with_its_innermost_frame_too(tmp_path):
    assert [f.function for f in frames(printed(tmp_path, "abort()"))] == ["<module>", "abort"]


def test_a_group(tmp_path):
    code = "try:\n    inner([])\nexcept IndexError as e:\n    raise ExceptionGroup('all', [e])"
    assert frames(printed(tmp_path, code))[-1].expression == "a[2]"


def test_a_syntax_error(tmp_path):
    [frame] = frames(printed(tmp_path, "x = = 1"))
    assert (frame.line, frame.function, frame.source) == (2, "", "x = = 1")
