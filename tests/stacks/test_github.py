import time

import pytest

from harness.github import GitHub, GitHubError
from tests.stacks.github_server import GitHubServer, json_reply
from tests.stacks.loopback import Reply


@pytest.fixture
def server(monkeypatch):
    with GitHubServer() as made:
        monkeypatch.setenv("GITHUB_API_URL", made.url)
        monkeypatch.setenv("GITHUB_TOKEN", "ghs_secretsecret")
        for method in ("GET", "POST"):
            made.route(method, "/thing", lambda request: json_reply({"ok": True}))
        yield made


def test_paging_follows_the_link_as_given(server):
    def listing(request):
        return server.page(request, list(range(250)), "/repositories/1/issues")

    server.route("GET", "/repos/a/b/issues|/repositories/1/issues", listing)
    assert list(GitHub().paged("/repos/a/b/issues", state="all")) == list(range(250))
    assert len(server.requests) == 3
    assert server.requests[-1].query["state"] == "all"
    assert server.requests[-1].headers["Authorization"] == "Bearer ghs_secretsecret"


def test_the_token_does_not_follow_a_link_to_another_server(server):
    with GitHubServer() as other:
        server.fail("/thing", json_reply([], headers={"Link": f'<{other.url}/x>; rel="next"'}))
        with pytest.raises(GitHubError, match="another server"):
            list(GitHub().paged("/thing"))
        assert other.requests == []


def test_rate_limits_are_waited_out(server):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 200}
    server.fail("/", Reply(403, b"You have exceeded a secondary rate limit"), times=1)
    server.fail("/", Reply(429, headers={"retry-after": 7}), times=1)
    server.fail("/", Reply(403, headers=spent), times=1)
    waits = []
    assert GitHub(sleep=waits.append).post("/thing", {}) == {"ok": True}
    assert waits == [60, 7, pytest.approx(200, abs=30)]


@pytest.mark.parametrize(
    "reply",
    [Reply(403, b"no access for ghs_secretsecret"), Reply(429, headers={"retry-after": 999})],
)
def test_a_refusal_or_a_long_wait_is_an_error_at_once(server, reply):
    server.fail("/", reply)
    with pytest.raises(GitHubError) as caught:
        GitHub().get("/thing")
    assert (caught.value.code, len(server.requests)) == (reply.status, 1)
    assert "secretsecret" not in str(caught.value)


@pytest.mark.parametrize("reply", [Reply(502), None], ids=["server fault", "hang"])
def test_a_get_is_repeated_but_a_post_is_not(server, reply):
    github = GitHub(timeout=0.5, sleep=lambda _: None)
    server.fail("/", reply, times=2)
    with pytest.raises(GitHubError):
        github.post("/thing", {})
    assert github.get("/thing") == {"ok": True}
    assert [request.method for request in server.requests] == ["POST", "GET", "GET"]


def test_a_post_that_a_redirect_turned_into_a_get_is_no_success(server):
    server.fail("/old", Reply(301, headers={"Location": "/thing"}))
    with pytest.raises(GitHubError, match="moved"):
        GitHub().post("/old", {})
