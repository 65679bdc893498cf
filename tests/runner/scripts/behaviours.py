"""Short scripts for the watcher, each with its verdict and some words of its outcome.

A wrong program is made by a pass that turns additions into subtractions.
"""

PRELUDE = """\
import copy, io, torch
from torch.export import export
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.capture._capture import patch_forward
from executorch.extension.pybindings import portable_lib as bindings
from executorch.runtime import Runtime

class Add(torch.nn.Module):
    def forward(self, x):
        return x + x.sin()

class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
    def forward(self, x):
        return self.total.add_(x) * 2
    def peek(self, x):
        return self.total * x

def spoiled(program):
    for node in program.graph.nodes:
        if node.target is torch.ops.aten.add.Tensor:
            node.target = torch.ops.aten.sub.Tensor
    getattr(program, "graph_module", program).recompile()
    return program

def pte(program):
    return to_edge(program).to_executorch()

def method(program, name="forward"):
    global loaded
    loaded = Runtime.get().load_program(pte(program).buffer)
    return loaded.load_method(name)

def subtracting(module, inputs):
    return lambda x: (x - x.sin(),)

x = torch.randn(4)
good, bad = export(Add(), (x,)), spoiled(export(Add(), (x,)))
"""
QUANTIZED = """
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xq
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
quantizer = xq.XNNPACKQuantizer().set_global(xq.get_symmetric_quantization_config())
net = prepare_pt2e(good.module(), quantizer)
net(x)
net = convert_pt2e(net)
"""
WRONG = "failed", "wrong values"
RIGHT = "passed", "'calls': 1"

BEHAVIOURS = {
    "runtime": ("method(good).execute([x])", *RIGHT),
    "runtime_wrong": ("method(bad).execute([x])", *WRONG),
    "bindings_from_a_copied_file": (
        """
        import shutil
        pte(bad).save("a.pte")
        bindings._load_for_executorch(shutil.copy("a.pte", "b.pte"))((x,))
        """,
        *WRONG,
    ),
    "bindings_in_three_steps": (
        """
        data = pte(bad).buffer
        program = bindings._load_program_from_buffer(data)
        forward = program.load_method("forward")
        forward.set_inputs([x]); forward.execute(); forward.get_outputs()
        """,
        "failed",
        "wrong result is from forward",
    ),
    "never_called": ("pte(bad)", "failed", "ran on its example"),
    "module_forward": ("bad.run_decompositions().module().forward(x)", *WRONG),
    "module_copied_and_edited": ("spoiled(copy.deepcopy(good.module()))(x)", *WRONG),
    "edge_module": ("to_edge(bad).exported_program().module()(x)", *WRONG),
    "unflattened": ("torch.export.unflatten(bad)(x)", *WRONG),
    "saved_and_loaded": (
        "torch.export.save(bad, f := io.BytesIO()); f.seek(0); torch.export.load(f).module()(x)",
        *WRONG,
    ),
    "exported_again": ("export(good.module(), (x,), strict=True).module()(x)", *RIGHT),
    "compiled_module": ("torch.compile(Add(), backend=subtracting)(x)", *WRONG),
    "compiled_by_decorator": (
        """
        @torch.compile(backend=subtracting)
        def add(x):
            return x + x.sin()
        add(x)
        """,
        *WRONG,
    ),
    "compiled_and_trained": (
        """
        net = torch.nn.Linear(4, 4)
        fast = torch.compile(net, backend="eager")
        for _ in range(3):
            fast(x)
            net.weight.data -= 0.1
        """,
        "passed",
        "'calls': 3",
    ),
    "variables_change_after_export": (
        """
        def make():
            programs = []
            for shift in (1, 2):
                class Affine(torch.nn.Module):
                    def forward(self, x):
                        return x * scale + shift
                programs.append(export(Affine(), (x,)))
            return programs
        scale = 3
        programs = make()
        scale = 4
        for program in programs:
            program.module()(x)
        """,
        "passed",
        "'calls': 2",
    ),
    "eager_runs_between_calls": (
        """
        net = Total()
        program = export(net, (x,))
        for _ in range(2):
            net(x), program.module()(x)
        """,
        "passed",
        "'calls': 2",
    ),
    "state_is_carried": (
        """
        step = method(export(Total(), (x,)))
        for _ in range(3):
            step.execute([x])
        """,
        "passed",
        "'calls': 3",
    ),
    "state_is_not_shared": (
        """
        net = Total()
        programs = {"forward": export(net, (x,))}
        with patch_forward(net, net.peek):
            programs["peek"] = export(net, (x,))
        method(programs).execute([x])
        loaded.load_method("peek").execute([x])
        """,
        "failed",
        "of call 2",
    ),
    "writes_its_input": (
        """
        class Bump(torch.nn.Module):
            def forward(self, x, *, by):
                return {"sum": x.add_(by).sum(), "none": None}
        method(export(Bump(), (x.clone(),), {"by": x})).execute([x.clone(), x])
        """,
        *RIGHT,
    ),
    "timing_loop": (
        "forward = method(good)\nfor _ in range(2000): forward.execute([x])",
        "passed",
        "'calls': 2,",
    ),
    "noise_is_frozen": (
        """
        class Noise(torch.nn.Module):
            def forward(self, x):
                return x + torch.rand(4)
        frozen = torch.compile(Noise(), backend=lambda *_: lambda x: (x + 0.5,))
        frozen(x), frozen(x)
        """,
        "failed",
        "frozen random values",
    ),
    "noise_is_seeded_alike": (
        """
        noisy = export(torch.nn.Dropout(), (many := torch.randn(99),)).module()
        for _ in range(2):
            torch.manual_seed(1), noisy(many)
        """,
        "passed",
        "'calls': 2",
    ),
    "quantized": (QUANTIZED + "export(net, (x,)).module()(x), net(x)", *RIGHT),
    "quantized_only": (QUANTIZED + "net(x)", "vacuous", "quantized module is not exported"),
    "foreign_program": (
        "data = pte(good).buffer + bytes(16)\n"
        "bindings._load_for_executorch_from_buffer(data).forward([x])",
        "vacuous",
        "unjudged: the call at foreign_program.py",
    ),
    "cannot_be_copied": (
        "import threading\nnet = Add()\nnet.lock = threading.Lock()\nexport(net, (x,)).module()(x)",
        "vacuous",
        "the model cannot be copied",
    ),
    "error_is_only_printed": (
        "try:\n    export(Add(), (x, x))\nexcept Exception as e:\n    print(e)",
        "failed",
        "catches this error",
    ),
    "error_is_worked_around": (
        "try:\n    export(Add(), (x, x))\nexcept Exception:\n    good.module()(x)",
        *RIGHT,
    ),
    "bad_call_is_refused": (
        "try:\n    method(good).execute([torch.ones(9)])\nexcept Exception as e:\n    print(e)",
        "passed",
        "the script caught RuntimeError",
    ),
    "stops_after_export": ("", "passed", "as far as export"),
    "stops_after_lowering": ("to_edge(good)", "lowered", "as far as lower"),
    "is_not_disturbed": (
        """
        seen = []
        class Loud(torch.nn.Module):
            def forward(self, x):
                seen.append(1)
                return x + 1
        module = export(Loud(), (x,), strict=False).module()
        state, count = torch.get_rng_state(), len(seen)
        module(x)
        assert torch.equal(state, torch.get_rng_state()) and len(seen) == count
        assert torch._dynamo.explain(lambda x: module(x) * 2)(x).graph_break_count == 0
        """,
        *RIGHT,
    ),
}
