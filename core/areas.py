"""Each folder of `core` is an area, with its own `tables`, `config` and `operations` modules."""

from importlib import import_module
from pathlib import Path
from typing import Literal


def load(module: Literal["tables", "config", "operations"]) -> None:
    """Import that module of every area that has one, which enters what it declares."""
    for path in sorted(Path(__file__).parent.glob(f"*/{module}.py")):
        import_module(f"towline.core.{path.parent.name}.{module}")
