"""The public Python interface. Each call imports what it needs, so that `check` starts fast."""

from unetspec.api.importing import from_torch, import_file, import_table
from unetspec.api.model import Model, load_model
from unetspec.api.network import Network, check, list_specs, load, loads, schema
from unetspec.api.starting import demo, new

__all__ = [
    "Model",
    "Network",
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
