import pytest

from harness.analysis import explain, fingerprint, signature
from harness.analysis.error_text import normalize
from harness.records import Stage
from tests.factories import failed, outcome, wrong

DIM_ORDER = "Check failed (all_contiguous || all_channels_last): 2 input tensors have different"
RANGE = "Index -1 out of range for tensor with size 4 at dimension 0"


def at_run(reason, operator="aten::index.Tensor_out", before="", **fields):
    call = f"KernelCall failed at instruction 0:2 in operator {operator}: 0x12"
    log = f"{before}[util.cpp:130] {reason}\n[method.cpp:1585] {call}\n"
    log += "[method.cpp:1595] arg 0 with type id 1"
    message = "Failed to execute method forward, error: 0x12"
    return failed(message=message, log=log, stage=Stage.RUN, **fields)


def slip(file, line, marks):
    traceback = (
        f'Traceback (most recent call last):\n  File "site-packages/executorch/backends/{file}",'
        f" line 59, in f\n    {line}\n    {marks}\nIndexError: tuple index out of range\n"
    )
    return failed(kind="IndexError", message="tuple index out of range", traceback=traceback)


def crash(case, kind="SIGSEGV", **fields):
    return failed(case, kind=kind, stage=Stage.RUN, **fields)


SAME = {
    "old and new runtimes": (
        failed(
            message="loading method forward failed with error 0x14",
            stage=Stage.LOAD,
            log="I 00:00:01.2 executorch:program.cpp:133] starting\n"
            "E 00:00:01.300720 executorch:operator_registry.cpp:186] ]\n"
            "E 00:00:01.3007 executorch:method.cpp:542] Missing operator: [0] aten::sort.values\n",
        ),
        failed(
            "other",
            "xnnpack",
            message="Failed to execute method forward, error: 0x14: kernel 'aten::sort.values' not"
            " found.; Missing operator: [3] aten::sort.values; There are 1 instructions",
            stage=Stage.RUN,
            operator="aten.add+aten.sort",
        ),
    ),
    "an earlier call's log": (
        at_run(RANGE),
        at_run(RANGE.replace("4", "512"), before=at_run(DIM_ORDER).failure.log + "\n"),
    ),
    "temporary folders": (
        failed(message="Command '['flatc', '-o', 'tmp/tmpje4cqxcb', 'tmp/tmpje4cqxcb/a.fbs']'"),
        failed(message="Command '['flatc', '-o', 'tmp/tmp7mzny_57', 'tmp/tmp7mzny_57/a.fbs']'"),
    ),
    "symbols and advice": (
        failed(message="Could not guard on u0 < 3 (unhinted: u0 < 3).  (Size-like symbols: u0)"),
        failed(message="Could not guard on u17 < 200 (unhinted: u17 < 200).\n\nconsider this"),
    ),
    "paths, addresses, shapes and nodes": (
        failed(message="<Node at 0x7f00aa10> add_3 of [1, 2] in /home/a/x.py"),
        failed(message="<Node at 0x5511bb20> add of [7, 8, 9] in /tmp/tmpab_c/y.py"),
    ),
    "a set's order": (
        failed(message="Missing out variants: {'aten::a', 'aten::b'}"),
        failed(message="Missing out variants: {'aten::b', 'aten::a'}"),
    ),
    "code that moved": (
        slip("xnnpack/operators/pool.py", "s = cast(L, node.args[2])", "            ~~~~~~~~~^^^"),
        slip("xnnpack/partition/config.py", "s = node.args[2]", "    ~~~~~~~~~^^^"),
    ),
    "variants of a large model": (wrong("net[a]", operator=""), wrong("net[b]", operator="")),
    "either bad address": (crash("net"), crash("net", "SIGBUS", message="Bus error")),
}
DIFFERENT = {
    "reasons behind 0x12": (at_run(RANGE), at_run(DIM_ORDER)),
    "operators behind one check": (at_run(DIM_ORDER), at_run(DIM_ORDER, "aten::_softmax.out")),
    "dtypes": (failed(message="no kernel for float16"), failed(message="no kernel for float64")),
    "stages": (failed(), failed(stage=Stage.EXPORT)),
    "slips": (slip("xnnpack/a.py", "a[2]", "~^^^"), slip("xnnpack/a.py", "a[1]", "~^^^")),
    "wrong operators": (wrong(), wrong(operator="aten.gelu")),
    "kinds of wrong": (wrong(), wrong(message="wrong shape in output 0 of call 1: [1], not [2]")),
    "large models": (wrong("one", operator=""), wrong("other", operator="")),
    "crashing models": (crash("one"), crash("other")),
    "aborts": tuple(
        crash("net", "SIGABRT", log=f"[{file}:9] In function f(), assert failed (false): no Half")
        for file in ("op_add.cpp", "op_mul.cpp")
    ),
    "graph breaks": tuple(
        failed(kind="Unsupported", message=f"Call to a skipped function\n  Explanation: `{name}`")
        for name in ("getpid", "getenv")
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_one_bug_has_one_fingerprint(name):
    one, other = SAME[name]
    assert signature(one) == signature(other)
    assert fingerprint(one) == fingerprint(other)


@pytest.mark.parametrize("name", DIFFERENT)
def test_two_bugs_have_two(name):
    one, other = DIFFERENT[name]
    assert fingerprint(one) != fingerprint(other)


def test_normal_words_stay_as_they_are():
    """known.toml relies on it."""
    for pair in [*SAME.values(), *DIFFERENT.values()]:
        assert normalize(signature(pair[0]).message) == signature(pair[0]).message


def test_a_success_has_none():
    assert fingerprint(outcome()) is None


def test_explanations_name_cause_owner_and_remedy():
    why = explain(at_run(f"{DIM_ORDER} dim orders", user_line="m.py:3: x"))
    assert why.cause.endswith("different dim orders in aten.index")
    assert (why.owner, why.user_line) == ("executorch", "m.py:3: x")
    assert "contiguous" in why.remedy
    assert explain(failed(stage=Stage.EXPORT)).owner == "torch"
    frame = '  File "site-packages/coremltools/ops.py", line 1, in f\nRuntimeError: it broke'
    assert explain(failed(traceback=frame)).owner == "coremltools"


def test_what_the_runtime_logs_about_the_machine_is_no_reason():
    machine = "[cpuinfo_utils.cpp:125] CPU info and manual query on # of cpus dont match.\n"
    assert fingerprint(at_run(RANGE, before=machine)) == fingerprint(at_run(RANGE))
