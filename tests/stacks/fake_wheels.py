"""Tiny wheels that pass for torch and executorch. Each is (file name, bytes)."""

import base64
import hashlib
import io
import zipfile

ANY = "py3-none-any"


def sha(text):
    """A git hash to stand for `text`."""
    return hashlib.sha1(text.encode()).hexdigest()


def wheel(name, version, requires=(), files=(), tag=ANY):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    metadata += [f"Requires-Dist: {requirement}\n" for requirement in requires]
    contents = {
        f"{module}/__init__.py": "",
        f"{module}/version.py": f"__version__ = {version!r}\ngit_version = {sha(version)!r}\n",
        **dict(files),
        f"{info}/METADATA": "".join(metadata),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    buffer, record = io.BytesIO(), []
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in contents.items():
            data = content if isinstance(content, bytes) else content.encode()
            archive.writestr(zipfile.ZipInfo(path), data)
            hashed = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            record.append(f"{path},sha256={hashed.decode()},{len(data)}\n")
        archive.writestr(zipfile.ZipInfo(f"{info}/RECORD"), "".join(record) + f"{info}/RECORD,,\n")
    return f"{module}-{version}-{tag}.whl", buffer.getvalue()


def executorch(version, requires=(), exir="", files=(), tag=ANY):
    """`exir` is the code that runs when the stack is imported."""
    modules = {
        "executorch/exir.py": exir,
        "executorch/extension/pybindings/portable_lib.py": "",
        "executorch/backends/xnnpack/partition/xnnpack_partitioner.py": "",
    }
    return wheel("executorch", version, requires, modules | dict(files), tag)
