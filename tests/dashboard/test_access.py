from contextlib import closing

import pytest
import time_machine
from starlette.responses import PlainTextResponse

from cronkit import App, UsageError
from cronkit.dashboard import Token, create_dashboard
from tests.client.world import World
from tests.support.redis import RedisServer

SECRET = "correct horse battery staple"
PAGES = ["/", "/job?name=billing", "/tasks", "/task?id=1", "/runners"]
BUTTONS = [f"/{action}?name=billing&id=1" for action in ("run", "abort", "pause", "resume", "cancel", "retry")]


@pytest.fixture
def app():
    app = App("memory://")
    with closing(app.store):
        World(app).declare("billing")
        yield app


def statuses(client, **headers):
    """Of every page and every button."""
    return {
        client.request(method, address, headers=headers, follow_redirects=False).status_code
        for method, addresses in (("GET", PAGES), ("POST", BUTTONS))
        for address in addresses
    }


@pytest.mark.parametrize("auth", [None, True, False, "", "none", SECRET])
def test_authentication_must_be_chosen(app, auth):
    with pytest.raises(UsageError, match="auth=Token") as refusal:
        create_dashboard(app, auth=auth)
    assert SECRET not in str(refusal.value)


def test_weak_tokens_and_vague_hosts_are_refused(app):
    for secret in (None, "", "short", " " * 20):
        with pytest.raises(UsageError, match="16 to"):
            Token(secret)
    for host in ("*", "https://cron.example.com", ""):
        with pytest.raises(UsageError, match="one name"):
            create_dashboard(app, auth="external", hosts=[host])


def test_loopback_means_this_machine_with_no_proxy(app, client_of):
    site = create_dashboard(app, auth="loopback")
    assert client_of(site, peer="::1").get("/").status_code == 200
    assert statuses(client_of(site, peer="192.0.2.7")) == {403}
    assert statuses(client_of(site), **{"X-Forwarded-For": "192.0.2.7"}) == {403}


def test_only_known_host_names_are_answered(app, client_of):
    site = create_dashboard(app, auth="external", hosts=["Cron.example.com"])
    for base in ("https://cron.example.com", "http://localhost:1", "http://192.0.2.7:8765"):
        assert client_of(site, base).get("/").status_code == 200
    assert client_of(site).get("/", headers={"Host": "[::1]:8765", "Origin": "http://[::1]:8765"}).status_code == 200
    for base in ("http://other.example", "http://localhost.other.example", "http://127.0.0.1.other.example"):
        assert statuses(client_of(site, base)) == {403}
    assert "--allow-host" in client_of(site, "http://other.example").get("/").text


def test_other_sites_can_neither_read_nor_press(app, client):
    for origin in ("http://other.example", "http://localhost:3000", "null"):
        assert statuses(client, Origin=origin) == {403}
    assert statuses(client, **{"Sec-Fetch-Site": "same-site"}) == {403}
    del client.headers["Origin"]
    assert {client.post(address).status_code for address in BUTTONS} == {403}
    job = app.status("billing").jobs[0]
    assert not job.paused and not job.triggers
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200  # A link in an alert.


def test_every_response_forbids_framing_and_inline_code(client):
    for address in ("/", "/static/live.js", "/missing"):
        policy = client.get(address).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert client.get("/").headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("back", ["//other.example", "https://other.example", "/\\other.example", "job?\r\nX: 1"])
def test_a_button_never_leads_elsewhere(client, back):
    response = client.post("/pause", params={"name": "billing", "back": back}, follow_redirects=False)
    assert response.headers["Location"] == "./"


def test_a_token_signs_in_for_a_while(app, client_of):
    client = client_of(create_dashboard(app, auth=Token(SECRET)), "https://192.0.2.1", "192.0.2.7")
    assert statuses(client) == statuses(client, Authorization="Bearer wrong") == {401}
    assert client.get("/static/base.css").status_code == 200
    assert client.get("/", headers={"Authorization": f"Bearer {SECRET}"}).status_code == 200
    assert "not the token" in client.post("/sign-in", data={"token": SECRET + "é"}).text

    response = client.post("/sign-in?back=runners", data={"token": SECRET}, follow_redirects=False)
    cookie = response.headers["Set-Cookie"]
    assert response.headers["Location"] == "runners"
    assert "HttpOnly" in cookie and "Secure" in cookie and "horse" not in cookie
    assert client.get("/").status_code == 200

    pair = cookie.partition(";")[0]
    client.cookies.clear()
    assert client.get("/", headers={"Cookie": pair}).status_code == 200
    assert client.get("/", headers={"Cookie": pair.replace("=", "=9")}).status_code == 401
    with time_machine.travel(0) as clock:
        clock.move_to(int(pair.partition("=")[2].partition(".")[0]) + 1)
        assert client.get("/", headers={"Cookie": pair}).status_code == 401


def test_a_function_lets_in_only_by_returning_true(app, client_of):
    async def is_admin(request):
        return request.headers.get("x-user") == "admin"

    client = client_of(create_dashboard(app, auth=is_admin))
    assert statuses(client) == {403}
    assert client.get("/", headers={"X-User": "admin"}).status_code == 200
    assert client_of(create_dashboard(app, auth=lambda request: True)).get("/").status_code == 200
    assert statuses(client_of(create_dashboard(app, auth=lambda request: PlainTextResponse("no", 401)))) == {403}


def test_the_password_of_the_store_is_never_shown(client_of, tmp_path):
    with RedisServer(tmp_path, password="hunter2hunter2") as server:
        app = App(server.url)
        with closing(app.store):
            World(app).declare("billing")
            client = client_of(create_dashboard(app, auth="loopback"))
            up = client.get("/")
            server.kill()
            down, pressed = client.get("/"), client.post(BUTTONS[0])
    assert (up.status_code, down.status_code, pressed.status_code) == (200, 503, 503)
    assert "hunter2" in server.url and "hunter2" not in up.text + down.text + pressed.text
    assert "Check whether the change was made" in pressed.text
