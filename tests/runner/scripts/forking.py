"""Run by a stack's interpreter: judges each script given, in a fork that shares the imports."""

import faulthandler
import gc
import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3]))

from harness.probe import channel, reads
from harness.probe.scripts import running


def judge(file):
    from harness.probe.scripts.verdict import Conclusion

    facts, notes = {}, []
    channel.send = lambda **sent: (
        facts.update(sent.get("facts", {})),
        notes.append(sent.get("note")),
    )
    try:
        running.run(str(file), file.read_text())
        status = Conclusion(watcher).draw(None)
    except Exception as error:
        status = "failed"
        notes.append(f"{type(error).__name__}: {error}")
    status = "vacuous" if status == "passed" and facts["vacuous"] else status
    file.with_suffix(".json").write_text(
        json.dumps([status, f"{list(filter(None, notes))} {facts}"])
    )


def warm_up():
    import executorch.runtime  # noqa: F401
    import torch
    from executorch.exir import to_edge

    torch.set_num_threads(1)
    watcher.is_over = True
    to_edge(torch.export.export(torch.nn.ReLU(), (torch.ones(1),))).to_executorch()
    torch.compile(torch.relu, backend="aot_eager")(torch.ones(1))
    watcher.is_over = False
    gc.freeze()


faulthandler.enable()
reads.watch()
watcher = running.start_watcher()
warm_up()
for name in sys.argv[1:]:
    if os.fork() == 0:
        judge(Path(name))
        os._exit(0)
    if status := os.wait()[1]:
        sys.exit(f"{name} ended with {os.waitstatus_to_exitcode(status)}")
