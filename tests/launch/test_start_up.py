from tests.support.fleet import Fleet


def test_tasks_that_start_up_code_adds_are_added_once_however_many_workers_repeat_it(tmp_path, sqlite_url):
    with Fleet(tmp_path, sqlite_url) as fleet:
        fleet.write("""
            @app.task("note")
            def note(source): mark("note", source=source)

            @cron("fresh", "* * * * * *", isolate=True)
            def fresh():
                app.tasks.add("note", args={"source": "job"})

            app.tasks.add("note", args={"source": "import"})
            app.tasks.add_many([{"name": "note", "args": {"source": "batch"}}] * 2)
            app.on("startup")(lambda: app.tasks.add("note", args={"source": "hook"}, key="hook"))
        """)
        fleet.start()
        fleet.wait_for(3, "note", source="job")
        assert [len(fleet.marks(source=source)) for source in ("import", "batch", "hook")] == [1, 2, 1]
