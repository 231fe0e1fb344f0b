"""Reading TOML tables. No message quotes a value, because a misplaced one may be a URL with its password."""

from typing import Any

from cronkit import UsageError
from cronkit.definitions.definition import suggest


def read_table(value: object, keys: tuple[str, ...]) -> dict[str, Any]:
    """The table with its keys in lower case."""
    if not isinstance(value, dict):
        raise UsageError(f"it must be a table, under a heading in single brackets. Its keys are: {', '.join(keys)}")
    table: dict[str, Any] = {}
    for written, item in value.items():
        key = written.lower()
        if key not in keys:
            raise UsageError(f"there is no key {written!r:.80}.{suggest(key, keys)} The keys are: {', '.join(keys)}")
        if key in table:
            raise UsageError(f"{key} is given twice, in different letter case: remove one of them")
        table[key] = item
    return table


def read_text(table: dict[str, Any], key: str, *, example: str) -> str:
    if key not in table:
        raise UsageError(f'{key} is missing: add a line such as {key} = "{example}"')
    text = table[key]
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f'{key} must be text that is not empty, as in {key} = "{example}"')
    return text.strip()
