"""The forms in which people paste a script."""

import json

import pytest

from harness.errors import UsageError
from harness.runner.collect.casefile import CaseFile

FENCED = "```python\nimport a\nb = 1\n```\n"


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": kind, "source": [text]} for kind, text in cells]})


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("s.py", FENCED, "\nimport a\nb = 1"),
        (
            "s.md",
            f"It's bad\n```\npip list\n```\n{FENCED}```\nError: x y\n```",
            "\n" * 5 + "import a\nb = 1",
        ),
        ("s.md", "1. Run\n   ~~~py\n   import a\n   ~~~\n", "\n\nimport a"),
        ("s.txt", ">>> for a in b:\n...     a\n...\n1\n>>> c", "for a in b:\n    a\n\n\nc"),
        ("s.txt", "In [1]: a = 1\nOut[1]: 1", "a = 1"),
        (
            "s.py",
            "!pip install a \\\n  b\nif c:\n    %time d = 1",
            "pass  # pip install a\n\nif c:\n    d = 1",
        ),
        ("s.py", "%timeit -n 3 f()\n%env A=b", "f()\nimport os; os.environ['A'] = 'b'"),
        ("s.py", "%%time\na = (1\n% b)\n'''\n!c\n'''", "pass  # time\na = (1\n% b)\n'''\n!c\n'''"),
        ("s.py", "get_ipython().run_line_magic('time', 'f()')", "f()"),
        ("s.py", f"a = '''\n{FENCED}>>> b'''", f"a = '''\n{FENCED}>>> b'''"),
        ("s.ipynb", notebook(("markdown", "x"), ("code", "%%bash\nls"), ("code", "a")), "a"),
    ],
)
def test_the_code_is_found_and_keeps_its_lines(tmp_path, name, text, code):
    (path := tmp_path / name).write_text(text)
    assert CaseFile(path, tmp_path).text.rstrip() == code


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.md", FENCED * 2, "scripts at lines 1, 5"),
        ("s.md", "```sh\nls\n```", "no block of Python"),
        ("s.md", "Look:\n```python\nimport a\nb = = 1\n```", "s.md:4: does not parse"),
        ("s.ipynb", "{}", "is not a notebook"),
        ("s.md", "```python\nfrom harness import case\n```", "has to be plain Python"),
    ],
)
def test_what_is_no_one_script_is_refused(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        CaseFile(path, tmp_path)


def test_python_that_is_left_out_is_named(tmp_path):
    (path := tmp_path / "s.md").write_text(f"{FENCED}Then:\n```python\nb += 1\n```")
    assert CaseFile(path, tmp_path).remark.endswith("not the Python at 6")
