"""The loopback GitHub, with the issue and Pages endpoints of one repository."""

import json

from tests.stacks.github_server import GitHubServer, json_reply

REPOSITORY = "example/models"
BOT = "github-actions[bot]"


class IssueServer(GitHubServer):
    """The token `reader` cannot write. Any other writes as a workflow's own token does."""

    def __init__(self):
        super().__init__()
        self.issues = []
        self.keeps_labels = True
        # Pages' build version -> the first artifact deployed under it, which is the one served.
        self.deployments = {}
        self.deployment_statuses = ["succeed"]
        issues = f"/repos/{REPOSITORY}/issues"
        refusal = {"message": "Resource not accessible by integration"}
        self._forbidden = json_reply(refusal, 403)
        self.route("GET", "/user", lambda request: self._forbidden)
        self.route("GET", issues, self._list)
        self.route("GET", "/repositories/1/issues", self._list)
        self.route("GET", rf"{issues}/(\d+)", lambda _, number: json_reply(self.issue(number)))
        self.route("POST", issues, self._writing(self._create))
        self.route("PATCH", rf"{issues}/(\d+)", self._writing(self._edit))
        self.route("POST", rf"{issues}/(\d+)/comments", self._writing(self._comment))
        pages = f"/repos/{REPOSITORY}/pages/deployments"
        self.route("GET", "/id-token", self._id_token)
        self.route("POST", pages, self._writing(self._deploy))
        self.route("GET", rf"{pages}/\w+", self._deployment_status)

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def issue(self, number):
        return self.issues[int(number) - 1]

    def add(self, body, user="someone", labels=(), **fields):
        issue = {"number": len(self.issues) + 1, "state": "open", "body": body, "comments": []}
        issue |= {"user": {"login": user}, "labels": [{"name": name} for name in labels]}
        self.issues.append(issue | fields)
        return self.issues[-1]

    def set_state(self, number, state, user="someone", reason="completed"):
        closer = {"login": user} if state == "closed" else None
        self.issue(number).update(state=state, closed_by=closer, state_reason=reason)

    def _id_token(self, request):
        allowed = request.headers.get("Authorization") == "Bearer job"
        return json_reply({"value": "signed"}) if allowed else self._forbidden

    def _deploy(self, fields):
        if fields["oidc_token"] != "signed":
            return self._forbidden
        self.deployments.setdefault(fields["pages_build_version"], fields["artifact_id"])
        return json_reply({"id": fields["pages_build_version"], "page_url": f"{self.url}/site/"})

    def _deployment_status(self, _):
        status, *later = self.deployment_statuses
        self.deployment_statuses = later or [status]
        return json_reply({"status": status})

    def _list(self, request):
        query = request.query
        chosen = [
            {key: value for key, value in issue.items() if key != "closed_by"}
            for issue in reversed(self.issues)
            if query.get("state", "open") in ("all", issue["state"])
            and query.get("creator") in (None, issue["user"]["login"])
            and ("labels" not in query or {"name": query["labels"]} in issue["labels"])
        ]
        return self.page(request, chosen, "/repositories/1/issues")

    def _writing(self, handler):
        def checked(request, *groups):
            if request.headers.get("Authorization") in (None, "Bearer reader"):
                return self._forbidden
            fields = json.loads(request.body)
            if len(fields.get("body", "")) > 65_536 or len(fields.get("title", "")) > 256:
                return json_reply({"message": "Validation Failed"}, 422)
            return handler(fields, *groups)

        return checked

    def _create(self, fields):
        labels = fields.get("labels", ()) if self.keeps_labels else ()
        return json_reply(self.add(fields["body"], BOT, labels, title=fields["title"]), 201)

    def _edit(self, fields, number):
        self.issue(number)["body"] = fields["body"]
        self.set_state(number, fields["state"], BOT, fields["state_reason"])
        return json_reply(self.issue(number))

    def _comment(self, fields, number):
        self.issue(number)["comments"].append(fields["body"])
        return json_reply(fields, 201)
