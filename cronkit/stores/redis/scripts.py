"""The Lua files, each with the prelude in front."""

from hashlib import sha1
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError

from cronkit.stores.contract import BATCH_BYTES, FORMAT, HISTORY
from cronkit.stores.redis.connection import Argument, RedisConnection

CONSTANTS = f"local FORMAT, BATCH_BYTES, HISTORY = {FORMAT}, {BATCH_BYTES}, {HISTORY}\n"


class Script:
    def __init__(self, name: str) -> None:
        folder = files("cronkit.stores.redis") / "lua"
        self._source = CONSTANTS + "".join((folder / f"{part}.lua").read_text("utf-8") for part in ("prelude", name))
        self._digest = sha1(self._source.encode(), usedforsecurity=False).hexdigest()

    def __call__(self, connection: RedisConnection, keys: list[str], *arguments: Argument) -> Any:
        try:
            return connection.call("EVALSHA", self._digest, len(keys), *keys, *arguments)
        except NoScriptError:
            return connection.call("EVAL", self._source, len(keys), *keys, *arguments)


HEAD = Script("head")
RAISE_FORMAT = Script("raise_format")
READ = Script("read")
READ_HISTORY = Script("history")
REBUILD = Script("rebuild")
RESUME = Script("resume")
SCAN = Script("scan")
SWAP = Script("swap")
TALLY = Script("tally")
TOUCH = Script("touch")
UNINDEX = Script("unindex")
