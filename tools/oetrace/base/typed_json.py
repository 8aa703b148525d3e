"""Turn parsed JSON into dataclasses, and refuse a value that is not of its field's type."""

import json
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

_T = TypeVar("_T")
_WORDS = {str: "text", int: "a number", bool: "true or false", list: "a list", dict: "an object"}


def convert(kind: type[_T], document: object) -> _T:
    """Raises a ValueError that names the key. Keys that a later release added are ignored."""
    return cast(_T, _convert(kind, document, ""))


def _convert(kind: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin is UnionType and arguments[1:] == (NoneType,):
        return None if value is None else _convert(arguments[0], value, key)
    shape = dict if is_dataclass(origin) else origin
    if type(value) is not shape:
        raise _wrong(key, value, _WORDS[shape])
    if origin is list:
        return [_convert(arguments[0], item, f"{key}[{index}]") for index, item in enumerate(value)]
    if origin is dict:
        return {name: _convert(arguments[1], item, f"{key}.{name}") for name, item in value.items()}
    return _convert_fields(kind, value, key) if shape is dict else value


def _convert_fields(kind: Any, values: dict[str, Any], key: str) -> Any:
    converted = {}
    for field in fields(kind):
        inner = f"{key}.{field.name}" if key else field.name
        if field.name in values:
            converted[field.name] = _convert(field.type, values[field.name], inner)
        elif field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"{inner} is missing")
    return kind(**converted)


def _wrong(key: str, value: Any, expected: str) -> ValueError:
    found = _WORDS[type(value)] if isinstance(value, list | dict) else json.dumps(value)[:40]
    return ValueError(f"{key or 'the document'} must be {expected}, but is {found}")
