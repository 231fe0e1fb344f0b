"""From redis-py's exceptions to one line for the operator."""

import re

import redis
from redis.exceptions import AskError, MovedError, TryAgainError

from cronkit.errors import CronkitError, StoreUnavailable, StoreVersionError
from cronkit.stores.contract import FORMAT

# Matched by text, because Redis 6.2 gives every error inside a script the same code.
EXPLANATIONS = {
    "WRONGTYPE": "a key holds another type of value; rename or delete it",
    "used memory": "the server is full; raise maxmemory or free some",
    "read only replica": "the server is a read-only replica",
    "CERTIFICATE_VERIFY_FAILED": "its TLS certificate is not trusted; check the host name and ssl_ca_certs",
}


def is_wrong_server(error: redis.RedisError) -> bool:
    """Whether the command was turned away, with nothing written, because another server is the primary."""
    return isinstance(error, MovedError) or "read only replica" in str(error)


def describe(error: BaseException) -> str:
    text = re.sub(r"Error running script \(.*?\): |@?user_script: ?\d+: -?| script: \w+, on .*", "", str(error))
    text = " ".join(text.split()).rstrip(".")
    if isinstance(error, redis.AuthenticationError) or text.startswith("Protocol error: unauthenticated"):
        return "the user name or password is wrong or missing"
    if isinstance(error, MovedError):
        return "the server is a cluster node that does not hold this namespace; use redis+cluster:// for a cluster"
    if isinstance(error, AskError | TryAgainError):
        return "the namespace is moving to another cluster node"
    if "with args beginning with" in text:  # An unknown AUTH would be echoed with its password.
        return text.partition(", with args")[0]
    return next((f"{meaning} ({text})" for sign, meaning in EXPLANATIONS.items() if sign in text), text)


def translate(error: redis.RedisError, name: str) -> CronkitError:
    cause = describe(error)
    if newer := re.match(r"NEWER_FORMAT (\d+)", cause):
        return StoreVersionError(
            f"{name} holds format {newer[1]}, and this cronkit reads only up to {FORMAT}. Upgrade cronkit."
        )
    return StoreUnavailable(f"Cannot use {name}: {cause}.")
