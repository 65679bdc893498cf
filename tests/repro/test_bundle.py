import textwrap

import pytest

from harness.repro import models
from harness.repro.bundle import Bundle
from harness.repro.facts import Facts, MadeCall, Unwritable
from harness.repro.formatting import import_block, join_blocks

FACTS = Facts(made_calls=[MadeCall("forward", False, True, False, None, ["0"])])


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    return folder / "main.py"


def code_of(bundle, *lines):
    body = bundle.without_prefixes(join_blocks([*bundle.blocks(), *lines]))
    return f"{import_block(bundle.imports)}\n{body}"


def gather(folder, name, **files):
    bundle = Bundle([folder])
    bundle.need_name(bundle.module(write(folder, **files)), name)
    return code_of(bundle)


def run(code):
    exec(code, names := {})
    return names


@pytest.mark.parametrize(
    ("line", "use"),
    [
        ("from helper import double", "double"),
        ("from helper import double as twice", "twice"),
        ("from helper import *", "double"),
        ("import helper", "helper.double"),
        ("import helper as h", "h.double"),
    ],
)
def test_takes_what_is_used_of_a_local_module(tmp_path, line, use):
    helper = """
        import math, json
        TABLE = {}
        TABLE["factor"] = 2
        def double(x):
            return math.floor(TABLE["factor"] * x)
        def unused():
            return json.dumps(1)
    """
    code = gather(tmp_path, "result", main=f"{line}\nresult = {use}(4); other = 1", helper=helper)
    assert run(code)["result"] == 8
    assert not {"unused", "json", "helper", "other"} & run(code).keys()


def test_keeps_imports_and_draws_that_only_have_effects(tmp_path):
    main = "import random\nimport wave\nrandom.seed(1)\na = random.random()\nb = random.random()"
    names = run(gather(tmp_path, "b", main=main))
    assert names["b"] == run(main)["b"]
    assert "wave" in names


def test_refuses_a_name_that_two_modules_define(tmp_path):
    helper = "SIZE = 1\ndef size():\n    return SIZE"
    main = "from helper import size\nSIZE = 2\nresult = size() + SIZE"
    with pytest.raises(Unwritable, match="both define SIZE"):
        gather(tmp_path, "result", main=main, helper=helper)


def test_a_script_is_cut_at_its_export_inside_main(tmp_path):
    script = """
        from missing import export as capture
        def main():
            net = make()
            with open(__file__):
                first = capture(net, (1,))
                second = capture(net + "2", args=(3,))
            raise SystemExit
        def make():
            return "net"
        if __name__ == "__main__":
            main()
    """
    bundle = Bundle([tmp_path])
    lines = models.from_script(bundle, write(tmp_path, main=script), 1, FACTS)
    names = run(code_of(bundle, *lines))
    assert (names["model"], names["args"]) == ("net", (1,))


def test_an_export_in_a_loop_is_refused(tmp_path):
    path = write(tmp_path, main="for net in nets:\n    torch.export.export(net, ())")
    with pytest.raises(Unwritable, match="loop"):
        models.from_script(Bundle([tmp_path]), path, 1, FACTS)
