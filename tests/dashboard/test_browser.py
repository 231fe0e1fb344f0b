import pytest
from fastapi import FastAPI
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route

from cronkit.dashboard import Token, create_dashboard
from tests.support.fleet import Fleet

pytestmark = pytest.mark.xdist_group("chromium")

SECRET = "correct horse battery staple"
MARKUP = """<img src=x onerror=alert(1)>"'"""
NAMES = ["..", f" två  a/b?c=d&e#f %2F+ {MARKUP} ", "W" * 128]


@pytest.fixture
def address(app, serve):
    return serve(create_dashboard(app, auth="loopback"))


def press(page, label):
    page.get_by_role("button", name=label).click()


def test_operating_a_real_runner(app, redis_server, tmp_path, address, open_page):
    with Fleet(tmp_path, redis_server.url) as fleet:
        fleet.write(r"""
            @cron("export", "@manual")
            async def export(ctx):
                print("<b>first</b> \x1b[31mline")
                ctx.progress(3, 10)
                while not os.path.exists("go"):
                    await asyncio.sleep(0.05)
                print("second line")
                await asyncio.sleep(600)

            @app.task("mail", backoff=[])
            def mail(ctx):
                print("sending")
                assert ctx.attempt > 1, "no address"
        """)
        fleet.start()
        page = open_page(address)
        page.on("dialog", lambda dialog: dialog.accept())
        task = app.tasks.add("mail")
        page.get_by_role("link", name="export").click()
        page.get_by_role("button", name="Run now").dblclick()
        log = page.locator("#logs pre")
        expect(log).to_contain_text(r"<b>first</b> \x1b[31mline")
        assert app.status("export").jobs[0].triggers == 0
        log.select_text()
        (tmp_path / "go").touch()
        expect(log).to_contain_text("second line")
        assert "first" in page.evaluate("getSelection().toString()")
        page.evaluate("getSelection().empty()")
        expect(page.locator("#facts")).to_contain_text("3 of 10")
        press(page, "Abort")
        expect(page.locator("#attempts")).to_contain_text("aborted from the dashboard")

        page.goto(f"{address}/task?id={task}")
        expect(page.locator("#logs")).to_contain_text("sending")
        press(page, "Retry")
        expect(page.locator("h1 .badge")).to_have_text("ok")


def test_any_name_works_under_a_prefix_without_javascript(app, world, serve, open_page):
    world.declare(*NAMES)
    world.runner(NAMES)
    task = app.tasks.add(MARKUP, args={MARKUP: MARKUP}, tags={"who": MARKUP}, key=MARKUP, delay="1h")
    host = FastAPI()
    host.mount("/admin/cron", create_dashboard(app, auth=Token(SECRET)))
    page = open_page(serve(host) + "/admin/cron", java_script_enabled=False, viewport={"width": 360, "height": 700})
    page.get_by_label("token").fill(SECRET)
    page.keyboard.press("Enter")
    for index, name in enumerate(sorted(NAMES)):
        world.run(name, "failed", error=MARKUP + "\N{RIGHT-TO-LEFT OVERRIDE}")
        page.locator("tbody .name").nth(index).click()
        press(page, "Pause")
        expect(page.locator("#notice")).to_have_text(f"Paused {name}.")
        assert page.locator("h1 .name").text_content() == name
        assert page.locator("#failure .error").text_content() == MARKUP + r"\u202e"
        assert app.status(name).jobs[0].paused
        assert not page.locator("main img").count()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_role("link", name="Jobs").click()
    expect(page.locator("#notice")).to_be_empty()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/admin/cron"]

    page.get_by_role("link", name="Tasks").click()
    page.get_by_role("link", name="who=").click()
    page.locator("tbody .name").click()
    press(page, "Cancel")
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    assert not page.locator("main img").count()
    assert app.tasks.get(task).status == "cancelled"


def test_updates_keep_the_place_of_a_keyboard_user(app, world, serve, open_page):
    names = [f"job-{number:02}" for number in range(30)]
    world.declare(*names)
    site = Starlette(routes=[Mount("/cron", create_dashboard(app, auth="external"))])
    page = open_page(serve(site) + "/cron/", color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 16, 23)"
    page.keyboard.press("/")
    page.keyboard.type("half typed")
    page.get_by_role("link", name="job-20").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    resume = page.get_by_role("button", name="Resume: job-20")
    expect(resume).to_be_focused()
    page.get_by_role("link", name="job-21").evaluate("link => getSelection().selectAllChildren(link)")
    resume.focus()
    place = resume.bounding_box()["y"]

    world.declare("a-new-job")
    world.run("job-00", "failed", error="boom")
    expect(page).to_have_title("(1 failed) Jobs · cronkit")
    assert page.locator("tbody .name").all_text_contents() == ["a-new-job", *names]
    expect(resume).to_be_focused()
    assert resume.bounding_box()["y"] == pytest.approx(place, abs=2)
    assert page.evaluate("getSelection().toString()") == "job-21"
    expect(page.get_by_role("searchbox")).to_have_value("half typed")


def test_rows_hold_still_under_the_pointer_and_cancel_asks_first(app, address, open_page):
    later = app.tasks.add("mail", delay="2h")
    page = open_page(address + "/tasks")
    press(page, "Cancel")  # Playwright declines a dialog that nobody handles.
    sooner = app.tasks.add("mail", delay="1h")
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: request.resource_type == "fetch")
    assert page.locator("tbody tr").count() == 1
    assert app.tasks.get(later).status == "pending"
    page.mouse.move(0, 0)
    expect(page.locator("tbody tr").first).to_contain_text(sooner)


def test_an_outage_is_announced_and_mends_by_itself(world, redis_server, address, open_page):
    world.declare("billing")
    before = open_page(address)
    redis_server.kill()
    expect(before.get_by_role("alert")).to_contain_text("The store is unavailable")
    expect(before.get_by_role("link", name="billing")).to_be_visible()
    during = [open_page(address, java_script_enabled=enabled) for enabled in (True, False)]
    for page in during:
        expect(page.locator("h1")).to_have_text("The store is unavailable")
    redis_server.start()
    world.declare("payroll")
    for page in (before, *during):
        expect(page.get_by_role("link", name="payroll")).to_be_visible()
    expect(before.locator("#outage")).to_be_empty()


def test_a_form_on_another_site_presses_nothing(app, world, address, serve, open_page):
    world.declare("billing")
    form = HTMLResponse(f'<form method="post" action="{address}/pause?name=billing"><button>Go</button></form>')
    page = open_page(serve(Starlette(routes=[Route("/", form)])))
    press(page, "Go")
    expect(page.locator("body")).to_contain_text("did not come from the dashboard")
    assert not app.status("billing").jobs[0].paused
