"""Objects as a JSON tree plus a list of arrays, and back.

Only registered dataclasses are ever built from a file. Each validates itself in `__post_init__`.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import scipy.sparse as sp

Class = TypeVar("Class", bound=type)

_STORABLE: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Allow a dataclass in model files. Its name and fields become part of the format."""
    _STORABLE[cls.__name__] = cls
    return cls


class NotStorableError(TypeError):
    """The value is or holds code, or is of a type that the format lacks."""


def encode(value: Any, arrays: list[np.ndarray], supplied: Mapping[str, Any]) -> Any:
    """Return `value` as JSON, appending its arrays to `arrays`.

    The objects in `supplied` are written as their names: whoever loads must supply them again.
    """

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, supplied) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    for name, external in supplied.items():
        if value is external:
            return {"supplied": name}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if dataclasses.is_dataclass(value) and type(value) in _STORABLE.values():
        names = [field.name for field in dataclasses.fields(value) if field.init]
        fields = {name: encode(getattr(value, name), arrays, supplied) for name in names}
        return {"record": [type(value).__name__, fields]}
    if sp.issparse(value):
        rows = value.tocsr()
        return {"csr": each([rows.data, rows.indices, rows.indptr, rows.shape])}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "OT":
            return {"objects": each(array.tolist())}
        arrays.append(array)
        return {"array": len(arrays) - 1}
    raise NotStorableError(f"A {type(value).__name__} cannot be stored in a model file.")


class NotSuppliedError(ValueError):
    """The file refers to an object, such as a custom loss, that the caller did not supply."""


def _record(kind: type, fields: dict[str, Any]) -> Any:
    """Build a record, if each field has the outer type that it is declared with."""
    hints = get_type_hints(kind)
    for name, value in fields.items():
        options = get_args(hints[name]) if isinstance(hints[name], UnionType) else [hints[name]]
        allowed = (Real if option is float else get_origin(option) or option for option in options)
        if not isinstance(value, tuple(allowed)):
            raise ValueError(f"{kind.__name__}.{name} cannot be a {type(value).__name__}")
    return kind(**fields)


def decode(tree: Any, arrays: Sequence[np.ndarray], supplied: Mapping[str, Any]) -> Any:
    """Undo `encode`."""

    def inner(branch: Any) -> Any:
        return decode(branch, arrays, supplied)

    match tree:
        case list():
            return [inner(item) for item in tree]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"array": index}:
            return arrays[index]
        case {"objects": items}:
            return np.array(inner(items), dtype=object)
        case {"record": [name, fields]}:
            return _record(_STORABLE[name], {key: inner(field) for key, field in fields.items()})
        case {"csr": parts}:
            *components, shape = inner(parts)
            matrix = sp.csr_array(tuple(components), shape=shape)
            matrix.check_format(full_check=True)
            return matrix
        case {"supplied": name}:
            if name not in supplied:
                raise NotSuppliedError(
                    f"This model was trained with your own {name}, and model files hold no code. "
                    f"Pass it again, in Python: polymargin.load(path, {name}=...)."
                )
            return supplied[name]
        case dict():
            raise ValueError(f"unknown entry {list(tree)}")
    return tree
