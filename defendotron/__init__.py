"""Probabilistic queries, decisions, causal effects and counterfactuals, from a table or a model.

Each command has a function of the same name here. `__init__.pyi` lists the public names. Their modules are imported
on first use, because the libraries underneath take seconds to load.
"""

from importlib.util import find_spec
from pathlib import Path

import lazy_loader

__version__ = "0.1.0"


def _check_package_not_shadowed(name: str) -> None:
    """Raise ImportError if `import name` would load a user's module instead of the package beside this one."""
    spec = find_spec(name)
    if spec and spec.origin and Path(spec.origin).parent.resolve() != (Path(__file__).parents[1] / name).resolve():
        path = Path(spec.origin).parent if spec.submodule_search_locations else spec.origin
        raise ImportError(f'{path} shadows the package "{name}", which is part of Defendotron; rename it.', name=name)


_check_package_not_shadowed("causal")
_check_package_not_shadowed("structure")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
