import pytest

from cronkit.errors import UsageError
from cronkit.stores import open_store
from cronkit.stores.redis.settings import Login, parse_url


@pytest.mark.parametrize(
    ("url", "addresses", "login"),
    [
        ("redis://", [("localhost", 6379)], Login()),
        ("redis://me:p%40ss:+@[::1]:7000/2", [("::1", 7000)], Login("me", "p@ss:+", 2)),
        ("redis://host/?db=4&password=a+b", [("host", 6379)], Login("", "a+b", 4)),
        ("unix://:pw@/run/redis.sock?db=1", [("/run/redis.sock", None)], Login("", "pw", 1)),
        ("unix:///run/redis@1/socket", [("/run/redis@1/socket", None)], Login()),
        ("redis+sentinel://:pw@a,b:1/main/3", [("a", 26379), ("b", 1)], Login("", "pw", 3)),
        ("redis+cluster://a,b:1/0", [("a", 6379), ("b", 1)], Login()),
    ],
)
def test_forms(url, addresses, login):
    settings = parse_url(url)
    assert (settings.addresses, settings.login) == (addresses, login)


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("redis://:hunter2@host:port", "1 to 65535"),
        ("redis://:hunter2@::1", "brackets"),
        ("redis://user:hunter2", "HOST[:PORT]"),
        ("redis://:hunter2@host/zero", "must be a number"),
        ("redis://:hunter2/x@host", "percent-encode"),
        ("redis://:x?hunter2@host", "percent-encode"),
        ("redis://:x#hunter2@host", "percent-encode"),
        ("redis://a,b", "redis+sentinel://"),
        ("redis://host?password=x&hunter2", "unknown option"),
        ("redis://host?ssl_ca_certs=ca.pem", "rediss://"),
        ("redis://host?ssl=maybe", "true or false"),
        ("rediss://host?ssl_cert_reqs=never", "required, optional or none"),
        ("unix://redis.sock", "absolute path"),
        ("redis+sentinel://:hunter2@a,b", "/SERVICE"),
        ("redis+sentinel://a,/main", "HOST[:PORT]"),
        ("redis+cluster://a/1", "only database 0"),
    ],
)
def test_a_malformed_url_is_refused_with_the_fix_and_no_password(url, fix):
    with pytest.raises(UsageError) as raised:
        open_store(url, "app")
    assert fix in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["rediss://a", "rediss+sentinel://a/main", "rediss+cluster://a"])
def test_each_form_opens_with_tls(url):
    assert open_store(url, "default").name == url
    assert parse_url(url).login.tls
