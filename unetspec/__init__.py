"""A compiler for network architectures: a layer table in, checked PyTorch and Keras out."""

from unetspec.api import (
    Model,
    Network,
    check,
    demo,
    from_torch,
    import_file,
    import_table,
    list_specs,
    load,
    load_model,
    loads,
    new,
    schema,
)
from unetspec.diagnostics import SpecError, UnetspecError, UsageError
from unetspec.version import __version__

__all__ = [
    "Model",
    "Network",
    "SpecError",
    "UnetspecError",
    "UsageError",
    "__version__",
    "check",
    "demo",
    "from_torch",
    "import_file",
    "import_table",
    "list_specs",
    "load",
    "load_model",
    "loads",
    "new",
    "schema",
]
