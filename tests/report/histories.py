"""Histories for the report's tests, and a way to render them."""

import uuid
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

from harness.analysis import Bisection, ChangeKind
from harness.analysis.bisections import Commit, CommitAnswer, CommitVerdict
from harness.history import History
from harness.project import Project
from harness.records import Failure, Lane, Metrics, PlannedJob, Run, Stage, Status
from harness.report import ReportData, files, write_site
from tests import factories as make

ATOM = "{http://www.w3.org/2005/Atom}"
HOSTILE = "../</script><img src=x onerror=alert(1)>]]>&amp;`@team`\"'\x00\x1b[31m\ufffe"
TRACEBACK = """Traceback (most recent call last):
  File "harness/probe/steps.py", line 33, in perform
    step()
  File "site-packages/torch/export/_trace.py", line 10, in export
    trace()
  File "cases/models.py", line 7, in forward
    return fuse(x)
  File "site-packages/torch/fx/a.py", line 1, in one
    two()
  File "site-packages/executorch/exir/b.py", line 2, in two
    three()
  File "site-packages/executorch/exir/c.py", line 3, in three
    raise RuntimeError(text)
RuntimeError: fusion broke
"""
KNOWN = """
[[failure]]
issue = "pytorch/executorch#42"
reason = "No kernel yet."
stage = "lower"
error = "RuntimeError"
message = "never worked"
cases = ["always"]
"""
OLD, NEW = make.stack("1.5.1", "2.14.0"), make.stack("1.6.0", "2.15.0")
CANARIES = make.canary(torch="2.16.0"), make.canary(torch="2.17.0")
NIGHTS = [make.nightly(night) for night in range(1, 21)]
MAC = make.stack("1.6.0", "2.15.0", platform="macos-arm64")


def fusion(case, on, **fields):
    log = "[method.cpp:887] native words"
    return make.failed(case, "xnnpack", on, "fusion broke", traceback=TRACEBACK, log=log, **fields)


def sized(on, size, delegated, undelegated):
    metrics = Metrics(
        seconds={"export": 0.5, "lower": 2},
        pte_size=size,
        planned_memory=640,
        delegated=delegated,
        undelegated=undelegated,
        max_error=1e-6,
    )
    info = make.info(source="def gelu(): ...", tags=("core",), issue="pytorch/pytorch#7")
    return make.outcome("gelu", "xnnpack", on, metrics=metrics, info=info)


def eventful():
    """Every kind of change, in three lanes and on two platforms."""
    yield sized(OLD, 1000, {"aten.gelu": 1, "aten.add": 1}, {})
    yield sized(NEW, 9000, {"aten.add": 1}, {"aten.gelu": 1})
    for case in ("conv[a]", "conv[b]"):
        yield make.outcome(case, "xnnpack", OLD)
        yield from make.confirmed(fusion(case, NEW))
    yield make.outcome("add", on=OLD)
    yield make.wrong("add", on=NEW)
    yield make.failed("mended", on=OLD, message="an old bug")
    yield make.outcome("mended", on=NEW)
    yield make.failed("moved", on=OLD, message="one reason")
    yield make.failed("moved", on=NEW, message="another reason")
    yield make.failed("earlier", on=OLD, message="late", stage=Stage.RUN)
    yield make.failed("earlier", on=NEW, message="soon", stage=Stage.EXPORT)
    yield make.outcome("edited", on=OLD)
    yield make.failed("edited", on=NEW, message="after an edit", info=make.info(revision="second"))
    yield make.outcome("unsteady", on=OLD)
    yield make.outcome("unsteady", on=NEW, fresh=True)
    yield make.failed("unsteady", on=NEW, kind="SIGSEGV", status=Status.CRASHED, fresh=True)
    yield make.outcome("full_disk", on=OLD)
    yield make.failed("full_disk", on=NEW, kind="OSError", status=Status.ERROR, reuse_key=None)
    yield make.outcome("old", "xnnpack-from-1.5.1", NEW)
    outside = make.info(tags=("outside-promise",))
    yield make.failed("old", "xnnpack-from-1.0.0", NEW, "old format", info=outside)
    for stack in (OLD, NEW):
        yield make.outcome("apple", "coreml", stack, status=Status.LOWERED, stage=Stage.SERIALIZE)
    yield make.wrong("apple", "coreml", MAC)
    for stack in (OLD, NEW, *CANARIES, *NIGHTS[:-1]):
        yield make.failed("always", on=stack, message="never worked")
        is_broken = stack == CANARIES[1] or stack in NIGHTS[16:]
        yield (
            make.failed("linear", on=stack, message="torch moved")
            if is_broken
            else (make.outcome("linear", on=stack))
        )
    yield make.run(NEW, shard=(1, 2), cells=3)
    yield make.run(NIGHTS[-1], broken=Failure(kind="ImportError", message="undefined symbol: cow"))
    yield Bisection(
        id=uuid.uuid4().hex,
        created=make.now(),
        case="conv[a]",
        flow="xnnpack",
        kind=ChangeKind.REGRESSION,
        before=OLD,
        after=NEW,
        package="torchao",
        commits=CommitAnswer(
            package="torchao",
            verdict=CommitVerdict.COMMIT,
            first="a" * 40,
            last="b" * 40,
            count=1,
            commit=Commit("b" * 40, "Fold <b>scales</b> (#7)", ("torchao/fold.py",)),
        ),
    )


def hostile():
    """Markup in every text that a case or a stack has a say in."""
    info = make.info(path=HOSTILE[3:-7], source=HOSTILE, tags=(HOSTILE,), issue="javascript:x()")
    metrics = Metrics(delegated={HOSTILE: 1}, pte_size=1)
    later = make.stack("1.6.0", name=HOSTILE, lane=Lane.RELEASE, versions={HOSTILE: HOSTILE})
    yield make.outcome(HOSTILE, HOSTILE, OLD, info=info, metrics=metrics, notes=(HOSTILE,))
    texts = dict.fromkeys(("message", "traceback", "log", "user_line"), HOSTILE)
    yield make.failed(HOSTILE, HOSTILE, later, info=info, **texts)
    for twin in ("Case", "case", "case?", "x" * 400):
        yield make.outcome(twin, on=later)


def store(database, records):
    with History.open(database) as history, history.writing() as writer:
        for record in records:
            kinds = {
                Run: writer.add_run,
                Bisection: writer.add_bisection,
                PlannedJob: writer.add_job,
            }
            kinds.get(type(record), writer.add_outcome)(record)
    return database


def read(root, records):
    """The report of a project in `root`, after `records` have been added to its history."""
    with History.open(store(root / "results" / "results.db", records)) as history:
        return ReportData(history, Project.find(root), now=make.now())


def render(root, records):
    (root / "cases").mkdir(exist_ok=True)
    (root / "cases" / "known.toml").write_text(KNOWN)
    write_site(files(read(root, records)), root / "reports")
    return root / "reports"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.file, self.tags, self.links, self.ids, self._texts = file, [], [], set(), []
        self.feed(file.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]
        self.ids.update(value for name, value in attributes if name == "id")
        if tag not in ("a", "b"):
            self._texts.append(" ")

    def handle_data(self, data):
        self._texts.append(data)

    def local_links(self):
        """The file and the fragment of each."""
        for link in map(urlsplit, self.links):
            if not link.scheme:
                file = self.file.parent / unquote(link.path) if link.path else self.file
                yield file.resolve(), link.fragment
