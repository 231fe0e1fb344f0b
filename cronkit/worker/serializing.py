"""Exceptions and results as bounded text, since the store holds data only."""

import traceback
from pathlib import Path
from types import TracebackType

import msgspec

LONGEST_ERROR = 2000
LONGEST_TRACEBACK = 16_000
LARGEST_RESULT = 64 * 1024

_OUR_FOLDER = str(Path(__file__).parent)


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "(its message could not be read)"
    return clip(f"{type(error).__name__}: {text}" if text else type(error).__name__)


def users_frames(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FOLDER):
        frames = frames.tb_next
    return frames


def traceback_of(error: BaseException) -> str:
    frames = users_frames(error)
    try:
        lines = traceback.format_exception(type(error), error, frames)
    except Exception:  # It reads the error's attributes, which can run the user's code.
        lines = [*traceback.format_tb(frames), describe(error)]
    return clip("".join(lines).rstrip(), LONGEST_TRACEBACK)


def result_json(result: object) -> bytes:
    """A result that cannot be kept as it is does not undo the success, so it is described instead."""
    if _has_too_many_items(result):
        return msgspec.json.encode(f"(a {type(result).__name__} of over {LARGEST_RESULT:,} bytes of JSON)")
    try:
        encoded = msgspec.json.encode(result)
    except Exception:
        return msgspec.json.encode(f"(a {type(result).__name__} that is not JSON)")
    if len(encoded) > LARGEST_RESULT:
        return msgspec.json.encode(f"({len(encoded):,} bytes of JSON, over the limit of {LARGEST_RESULT:,})")
    return encoded


def _has_too_many_items(result: object) -> bool:
    """Shared references can make a small value endless as JSON."""
    waiting, count = [result], 0
    while waiting:
        if isinstance(one := waiting.pop(), dict | list | tuple):
            if (count := count + len(one)) > LARGEST_RESULT:
                return True
            waiting.extend(one.values() if isinstance(one, dict) else one)
    return False


def clip(text: str, most: int = LONGEST_ERROR) -> str:
    if len(text) > most:
        text = f"{text[: most // 2]} ... {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
