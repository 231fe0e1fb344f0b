"""What a function looks like, for telling one app's code from another's."""

from collections.abc import Callable
from functools import lru_cache, partial
from inspect import unwrap
from types import CodeType
from typing import Any
from zlib import crc32


def fingerprint(fn: Callable[..., Any]) -> tuple[str, int]:
    """Its module, and a checksum that neither moving it nor a new Python changes, as a rule."""
    while isinstance(fn := unwrap(fn), partial):
        fn = fn.func
    code = getattr(fn, "__code__", None)
    return str(getattr(fn, "__module__", "")), _checksum(code) if isinstance(code, CodeType) else 0


@lru_cache(maxsize=256)
def _checksum(code: CodeType) -> int:
    constants = [one for one in code.co_consts if type(one) in (str, int, float)]
    return crc32(ascii((code.co_names, code.co_varnames, constants)).encode())
