import pytest

from cronkit import App


@pytest.fixture
def app():
    return App()


@pytest.fixture
def declare(app):
    def declare(fn=lambda: None, schedule="@daily", args=None, **options):
        app.add_job("billing", schedule, fn, args, **options)
        return app.registry.jobs.pop("billing")

    return declare
