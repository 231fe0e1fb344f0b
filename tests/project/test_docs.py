import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from cronkit.cli import cli

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# Each snippet is a module of its own, on an empty default app. Functions that need the reader's code are not called.
RUN_SNIPPETS = """
import sys, cronkit

for snippet in sys.argv[1:]:
    vars(cronkit.app).clear()
    cronkit.app.__init__()
    names = {}
    exec(snippet, names)
    [test() for name, test in names.items() if name.startswith("test_")]
"""


def blocks(*languages):
    found = [(page, *block) for page in PAGES for block in BLOCK.findall(page.read_text())]
    return [(str(page.relative_to(ROOT)), text) for page, language, text in found if language in languages]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_python_snippets_run(tmp_path):
    snippets = [f"exec(compile({text!r}, {page!r}, 'exec'))" for page, text in blocks("python")]
    assert snippets
    env = os.environ | {"CRONKIT_URL": "memory://"}
    subprocess.run([sys.executable, "-c", RUN_SNIPPETS, *snippets], cwd=tmp_path, env=env, check=True, timeout=120)


def test_commands_parse():
    lines = [line for _, text in blocks("sh", "console") for line in re.findall(r"(?m)^(?:\$ )?cronkit (.*)", text)]
    assert lines
    for line in lines:
        command, words = typer.main.get_command(cli), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)


def test_the_command_line_page_has_every_command_and_every_option_of_run():
    commands = typer.main.get_command(cli).commands
    names = [*commands, *(option for one in commands["run"].params for option in one.opts if option.startswith("--"))]
    page = (ROOT / "docs/cli.md").read_text()
    assert [name for name in names if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((path, anchor))
    assert broken == []
