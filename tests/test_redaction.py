import base64
import json
from urllib.parse import quote

import pytest

from harness.files import is_hidden
from harness.redaction import redact

VALUE = 'FAKE/one+"two"\nFAKEthree\\FAKEfour'
FORMS = {
    "plain": str,
    "repr of a repr": lambda value: repr(repr({"key": value})),
    "json": json.dumps,
    "bytes": lambda value: repr(value.encode()),
    "url": quote,
    "its start": lambda value: value[:9] + "...",
    "its end": lambda value: "..." + value[-8:],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_passed_variable_is_hidden_in_any_form(monkeypatch, form):
    monkeypatch.setenv("ANY_NAME", VALUE)
    hidden = redact(f"before {FORMS[form](VALUE)} after", ["ANY_NAME"])
    assert "FAKE" not in hidden
    assert hidden.startswith("before ")
    assert hidden.endswith(" after")


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_basic_header_is_hidden(monkeypatch, user):
    monkeypatch.setenv("DB", "correct-horse-battery")
    header = base64.b64encode(f"{user}:correct-horse-battery".encode()).decode()
    assert len(redact(header, ["DB"])) <= 12


def test_ordinary_values_spoil_little(monkeypatch):
    for name, value in {"A": "1", "B": "true", "C": "tiny", "D": "executorch-models/x"}.items():
        monkeypatch.setenv(name, value)
    text = '  File "site-packages/executorch/a.py", line 1, in destiny\nit is true'
    assert redact(f"{text} of tiny", "ABCD") == f"{text} of ***"


def test_a_variable_that_no_case_can_read_is_hidden_only_whole(monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "someone@example.com\n")
    assert redact("'someone@example.com\\n' at example.com") == "'***\\n' at example.com"


def test_a_url_in_source_keeps_its_quotes():
    source = 'get("https://bot:FAKE@host/w?size=1&password=FAKE&X-Amz-Signature=FAKE")'
    assert redact(source) == 'get("https://host/w?size=1&password=***&X-Amz-Signature=***")'


def test_hidden_files_are_told_by_any_name_on_their_way(tmp_path):
    (tmp_path / ".env").touch()
    (tmp_path / "settings").symlink_to(".env")
    names = [".env", ".aws/credentials", "settings", "../outside", "data/weights.pt"]
    assert [name for name in names if not is_hidden(tmp_path / name, tmp_path)] == names[-1:]
