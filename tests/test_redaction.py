import pytest

from harness.errors import UsageError
from harness.redaction import redact
from harness.stacks import http


@pytest.mark.parametrize("credentials", ["token", "me:pass", "me:pa/s+s=", "me:p@ss", ":a/b"])
def test_credentials_leave_a_url(credentials):
    assert redact(f"at https://{credentials}@localhost:1/x") == "at https://localhost:1/x"


@pytest.mark.parametrize("url", ["http://localhost:8000/a@b", "https://localhost/repo@main"])
def test_an_at_sign_in_a_path_stays(url):
    assert redact(url) == url


@pytest.mark.parametrize("url", ["http://me:hunter/2@127.0.0.1:9/x", "me:hunter2@127.0.0.1:9/x"])
def test_an_address_that_cannot_be_parsed_is_not_shown(url):
    with pytest.raises(UsageError) as refused, http.session() as client, http.fetch(client, url):
        pass
    assert "hunter" not in str(refused.value)
