"""Reading a Redis URL. No message quotes it, because any part of a malformed one may be the password."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn
from urllib.parse import parse_qsl, unquote, urlsplit

from cronkit.errors import UsageError

FORMS = {
    "redis": "redis://[USER:PASSWORD@]HOST[:PORT][/DB]",
    "unix": "unix://[USER:PASSWORD@]/PATH[?db=DB]",
    "redis+sentinel": "redis+sentinel://[USER:PASSWORD@]HOST[:PORT],HOST[:PORT]/SERVICE[/DB]",
    "redis+cluster": "redis+cluster://[USER:PASSWORD@]HOST[:PORT],HOST[:PORT]",
}
TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")


class Address(NamedTuple):
    host: str
    port: int | None
    """None if `host` is the path of a Unix socket."""

    def __str__(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Login:
    username: str = ""
    password: str = field(default="", repr=False)
    db: int = 0
    tls: dict[str, Any] | None = None


@dataclass(frozen=True)
class Settings:
    kind: Literal["direct", "sentinel", "cluster"]
    addresses: list[Address]
    login: Login
    service: str = ""
    sentinel_login: Login = field(default_factory=Login)


def parse_url(url: str) -> Settings:
    written_scheme = url.partition("://")[0].lower()
    scheme = written_scheme.replace("rediss", "redis")
    if scheme not in FORMS:
        _refuse(f"use one of the forms {', '.join(FORMS.values())}")
    credentials, hosts, path, options = _split(url, scheme)
    tls = _tls(options, implied=scheme != written_scheme)
    username = options.get("username", unquote(credentials.partition(":")[0]))
    password = options.get("password", unquote(credentials.partition(":")[2]))

    def login(db: str) -> Login:
        db = options.get("db", db) or "0"
        if not db.isdecimal():
            _refuse(f"the database must be a number, as in {FORMS[scheme]}")
        return Login(username, password, int(db), tls)

    if scheme == "unix":
        if hosts or not path or tls is not None:
            _refuse(f"a socket takes an absolute path and no TLS, as in {FORMS[scheme]}")
        return Settings("direct", [Address(unquote(path), None)], login(""))
    path = path.strip("/")
    if scheme == "redis+sentinel":
        service, _, db = path.partition("/")
        if not service:
            _refuse(f"name the service that the sentinels monitor, as in {FORMS[scheme]}")
        sentinel_login = Login(options.get("sentinel_username", ""), options.get("sentinel_password", ""), tls=tls)
        return Settings("sentinel", _addresses(hosts, 26379), login(db), unquote(service), sentinel_login)
    if scheme == "redis+cluster":
        if login(path).db:
            _refuse("a cluster has only database 0; use a namespace to keep applications apart")
        return Settings("cluster", _addresses(hosts, 6379), login(path))
    if "," in hosts:
        _refuse("several hosts need redis+sentinel:// or redis+cluster://")
    return Settings("direct", _addresses(hosts or "localhost", 6379), login(path))


def _split(url: str, scheme: str) -> tuple[str, str, str, dict[str, str]]:
    location, _, query = url.partition("://")[2].partition("?")
    authority, slash, path = location.partition("/")
    if "#" in url or "@" in query or ("@" in path and (authority or scheme != "unix")):
        _refuse("percent-encode special characters in passwords: / is %2F, ? is %3F, # is %23 and @ is %40")
    options = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    known = ("db", "username", "password", "ssl", *TLS_OPTIONS, *(SENTINEL_OPTIONS if "sentinel" in scheme else ()))
    if options.keys() - known:
        _refuse(f"it has an unknown option; use only {', '.join(known)}")
    credentials, _, hosts = authority.rpartition("@")
    return credentials, hosts, slash + path, options


def _addresses(hosts: str, default_port: int) -> list[Address]:
    problem = "write each host as HOST[:PORT], with a port from 1 to 65535 and brackets around an IPv6 address"
    addresses = []
    for host in hosts.split(","):
        try:
            parts = urlsplit(f"//{host}")
            name, port = parts.hostname, parts.port
        except ValueError:
            _refuse(problem)
        if not name or port == 0:
            _refuse(problem)
        addresses.append(Address(name, port or default_port))
    return list(dict.fromkeys(addresses))


def _tls(options: dict[str, str], *, implied: bool) -> dict[str, Any] | None:
    tls: dict[str, Any] = {name: options[name] for name in TLS_OPTIONS if name in options}
    if not (implied or _flag(options, "ssl", default=False)):
        if tls:
            _refuse("the ssl_ options need TLS; use rediss:// or add ssl=true")
        return None
    tls["ssl_cert_reqs"] = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if tls["ssl_cert_reqs"] not in ("required", "optional", "none"):
        _refuse("ssl_cert_reqs must be required, optional or none")
    tls["ssl_check_hostname"] = _flag(options, "ssl_check_hostname", default=True)
    return tls


def _flag(options: dict[str, str], name: str, *, default: bool) -> bool:
    value = options.get(name, str(default)).lower()
    if value not in ("true", "false"):
        _refuse(f"{name} must be true or false")
    return value == "true"


def _refuse(fix: str) -> NoReturn:
    raise UsageError(f"The Redis URL cannot be used: {fix}.") from None
