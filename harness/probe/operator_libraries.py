"""Importing this loads executorch's operator libraries, as part of a stack's import check.

From 1.6.0 on they are all of a cell that links to torch, so only they show a wrong pair. They are
loaded directly, since `import executorch.kernels.quantized` swallows the error.
"""

import ctypes
import re
from pathlib import Path

import executorch

_LIBRARIES = ("kernels/quantized/*_aot_lib.*", "extension/llm/custom_ops/*_aot_lib.*")
# A C++ name holds its namespaces, each after its length.
_LACKS_TORCH = re.compile(r"(undefined symbol|Symbol not found): \S*(2at|3c10|5torch|aoti_torch)")

for folder in executorch.__path__:
    for file in (file for pattern in _LIBRARIES for file in Path(folder).glob(pattern)):
        try:
            ctypes.CDLL(str(file))
        except OSError as error:
            # Any other fault is executorch's own, for the cells that need the library to show.
            if _LACKS_TORCH.search(str(error)):
                raise
