"""A task's arguments: strict JSON, which must also fit the handler where that is known."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from cronkit.client.checks import brief
from cronkit.definitions.definition import Definition
from cronkit.errors import UsageError

MOST_BYTES = 256 * 1024
DEEPEST = 32

_ALWAYS_JSON = frozenset({str, int, bool, NoneType})
_encode = msgspec.json.Encoder().encode


def encode_args(args: object, handler: Definition | None) -> bytes:
    if type(args) is not dict:
        if not isinstance(args, Mapping):
            raise UsageError(f"args is {brief(args)}: give a mapping from parameter names to values")
        args = dict(args)
    _check_json(args, (), 0)
    try:
        encoded = _encode(args)
    except ValueError as error:  # A lone surrogate, or an integer of thousands of digits.
        raise UsageError(f"args cannot be written as JSON: {error}") from None
    if len(encoded) > MOST_BYTES:
        raise _too_large(f"{len(encoded):,}")
    if handler:
        handler.parameters.check(args)
        if inspect.isroutine(handler.fn):
            _check_annotations(args, handler.fn)
    return encoded


def _too_large(size: str) -> UsageError:
    return UsageError(
        f"args is too large: {size} bytes of JSON, where the limit is {MOST_BYTES // 1024} KiB. "
        "Store the data elsewhere and pass its id"
    )


def _check_json(container: Any, path: tuple[object, ...], size: int) -> int:
    """Encoders turn dates, sets, bytes and NaN into something else, which the handler would then be given.

    `size` is a least count of the bytes so far, since shared references can make a small value endless as JSON.
    """
    if len(path) >= DEEPEST:
        raise UsageError(f"{_spell(path[:1])} is nested too deep: the limit is {DEEPEST} levels")
    is_object, size = isinstance(container, dict), size + 1
    for key, value in container.items() if is_object else enumerate(container):
        if is_object and type(key) is not str:
            raise UsageError(f"{_spell(path)} has the key {brief(key)}: JSON keys must be plain text")
        size += 1 + (len(key) if type(key) is str else 0) + (len(value) if type(value) is str else 0)
        if size > MOST_BYTES:
            raise _too_large(f"at least {size:,}")
        if type(value) in _ALWAYS_JSON or (type(value) is float and isfinite(value)):
            continue
        if not isinstance(value, dict | list | tuple):
            raise UsageError(
                f"{_spell((*path, key))} is {brief(value)} ({type(value).__name__}), which is not JSON: "
                "give text, a finite number, a bool, None, a list or a dict"
            )
        size = _check_json(value, (*path, key), size)
    return size


def _spell(path: tuple[object, ...]) -> str:
    return "args" + "".join(f"[{step!r:.40}]" for step in path)


def _check_annotations(args: dict[str, Any], fn: Callable[..., Any]) -> None:
    for name, decoder in _decoders(fn).items():
        if name in args:
            try:
                decoder.decode(_encode(args[name]))
            except msgspec.ValidationError as error:
                raise UsageError(f"{_spell((name,))} does not fit the handler's annotation: {error}") from None


@lru_cache(maxsize=1024)
def _decoders(fn: Callable[..., Any]) -> dict[str, msgspec.json.Decoder[Any]]:
    """For each parameter that is annotated with JSON's own types."""
    scope = getattr(inspect.unwrap(fn), "__globals__", {})
    decoders = {}
    for name, parameter in inspect.signature(fn).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        # One at a time, since any of them may name what exists only for a type checker.
        with suppress(Exception):
            hint = get_type_hints(SimpleNamespace(__annotations__={name: parameter.annotation}), scope)[name]
            if _is_simple(hint):
                decoders[name] = msgspec.json.Decoder(hint | None if parameter.default is None else hint)
    return decoders


def _is_simple(hint: Any) -> bool:
    if get_origin(hint) in (list, dict, Union, UnionType):
        return all(part is Any or _is_simple(part) for part in get_args(hint))
    return get_origin(hint) is Literal or hint in (*_ALWAYS_JSON, float, list, dict)
