"""Late imports of the parts that an extra installs."""

from pkgutil import resolve_name
from typing import Any

from sidecar.errors import MatchwatchError


def load(target: str, extra: str | None) -> Any:
    """Import `module:name`. If a library is missing, name the extra that brings it."""
    try:
        return resolve_name(target)
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise MatchwatchError(
            f"this needs the '{extra}' extra ({error.name} is not installed): "
            f"install matchwatch[{extra}], from a clone with pip install '.[{extra}]'"
        ) from error
