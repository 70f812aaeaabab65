"""Retinue as a user gets it: installed by pip outside the checkout, with none of the development tools."""

import json
import shutil
import subprocess
import sys

import pytest

from retinue.models.scripted import Call
from tests.support.stack import ROOT, LocalStack, clean_environment

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(1200)]


def run(*command, cwd="/"):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source.parent, source)
    (built,) = source.parent.glob("retinue-*.whl")
    return built


def git_url(source):
    run("git", "init", cwd=source)
    run("git", "add", "--all", cwd=source)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *identity, "commit", "--message", "The work tree", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture
def source(tmp_path):
    """A copy of the work tree, so that what is not yet committed is tested too."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_retinue_starts_and_runs_a_turn(package, source, tmp_path, models, model):
    programs, folder = tmp_path / "venv" / "bin", tmp_path / "project"
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "pip", "install", package(source))
    shutil.rmtree(source)
    folder.mkdir()
    model.each_turn(
        Call("write_file", {"path": "note.txt", "content": "installed"}),
        Call("shell", {"command": "cat note.txt"}),
        lambda seen: f"It says: {seen.messages[-1].text}",
    )
    options = {"program": [programs / "retinue"], "RETINUE_MODEL": model.name, "PYTHONPATH": ""}
    with LocalStack(tmp_path / "home", models.server.url, **options) as stack:
        done = stack.run("ask", "--json", "--yes", "--workspace", folder, "Write a note and read it back.")
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert answer["status"] == "completed"
    assert answer["text"].startswith("It says: installed")
    assert (folder / "note.txt").read_text() == "installed"
