"""The `.ptd` files that hold a program's weights."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.probe.failures import CaseError


def beside(program: Path) -> list[Path]:
    """Those in its folder that are not named after another program."""
    others = {file.stem for file in program.parent.glob("*.pte")} - {program.stem}
    return sorted(file for file in program.parent.glob("*.ptd") if file.stem not in others)


def as_one_file(files: Sequence[Path]) -> Path:
    """The Python runtime takes only one, so several are merged."""
    for file in files:
        with file.open("rb") as stream:
            if stream.read(8)[4:6] != b"FT":
                raise CaseError(f"{file} is no ExecuTorch data file; is it a Git LFS pointer?")
    if len(files) == 1:
        return files[0]
    from executorch.exir._serialize._cord import Cord
    from executorch.extension.flat_tensor.serialize.serialize import FlatTensorSerializer

    serializer = FlatTensorSerializer()
    merged, *others = (serializer.deserialize(Cord(file.read_bytes())) for file in files)
    for other in others:
        for key, entry in other.named_data.items():
            contents, twin = other.buffers[entry.buffer_index], merged.named_data.get(key)
            if twin and merged.buffers[twin.buffer_index] != contents:
                names = ", ".join(file.name for file in files)
                raise CaseError(f"{names} differ on {key}; name those that the program needs")
        for entry in other.named_data.values():
            entry.buffer_index += len(merged.buffers)
        merged.buffers += other.buffers
        merged.named_data.update(other.named_data)
    with tempfile.NamedTemporaryFile(suffix=".ptd", delete=False) as whole:
        serializer.serialize(merged).write_to_file(whole)
    return Path(whole.name)
