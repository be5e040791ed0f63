"""JupyterLab from `python start.py`, used as a learner would. REQUIRE_BROWSER=1 turns a skip into a failure."""

import os
import secrets
import shutil
import subprocess
import sys
import urllib.error

import pytest

from tensor_clinic.host import family
from tools.remote import Server, free_port
from tools.sources import ROOT

SOLUTION = "audio_samples = lambda raw, header: torch.from_numpy(np.frombuffer(raw, np.int16, offset=header))"


@pytest.fixture
def page():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        reason = "no Chromium was found: install it, or set CHROMIUM to its path"
        pytest.fail(reason) if os.environ.get("REQUIRE_BROWSER") else pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_default_timeout(240_000)
        yield page
        browser.close()


@pytest.fixture
def lab(tmp_path):
    """It serves a copy of the notebooks, so that autosave cannot touch the real ones."""
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    port, token = free_port(), secrets.token_hex()
    command = [sys.executable, ROOT / "start.py", "--no-install", "--no-browser", f"--port={port}"]
    command += [f"--ServerApp.root_dir={tmp_path}", "--LabApp.expose_app_in_browser=True"]
    env = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(tmp_path / "config")}
    with subprocess.Popen(command, env=env) as process:
        try:
            Server(port, token).wait()
            yield port, token
        finally:
            family.kill(process)


def test_a_learner_runs_a_lesson_and_solves_an_exercise(page, lab):
    port, token = lab
    with pytest.raises(urllib.error.HTTPError, match="403"):
        Server(port, "wrong").ask("api/kernels")

    def command(name, **arguments):
        page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => 0)", [name, arguments]
        )

    def go_to(text):
        index = page.evaluate(
            """async text => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const index = notebook.widgets.findIndex(cell => cell.model.sharedModel.source.includes(text));
                notebook.activeCellIndex = index;
                await notebook.scrollToItem(index, "center");
                return index;
            }""",
            text,
        )
        return page.locator(".jp-NotebookPanel:visible .jp-Cell").and_(
            page.locator(f"[data-windowed-list-index='{index}']")
        )

    page.goto(f"http://127.0.0.1:{port}/?token={token}")
    page.get_by_role("heading", name="00 · Start here").wait_for()
    page.get_by_role("link", name="02 · Build a tensor from a buffer").click()
    page.get_by_role("heading", name="02 · Build a tensor from a buffer").wait_for()
    page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session?.kernel?.status == 'idle'")
    command("notebook:clear-all-cell-outputs")
    command("notebook:run-all-cells")

    chart = go_to("reports.beside").locator("img[alt^='How long does each route to a tensor take?']")
    assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 500

    cell = go_to("slider(at_size")
    cell.get_by_role("slider").press("ArrowRight")
    cell.locator("img[alt*='take for 100 values']").wait_for()

    cell = go_to("The first three. The route through NumPy")
    assert not cell.get_by_text("The first three.").last.is_visible()
    cell.get_by_text("Show the answer").last.click()
    assert cell.get_by_text("The first three.").last.is_visible()

    cell = go_to('check("audio_samples"')
    cell.get_by_text("Not solved yet.").wait_for()
    cell.locator(".cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(f'{SOLUTION}\nshow(check("audio_samples", audio_samples))')
    page.keyboard.press("ControlOrMeta+Enter")
    assert "shares the buffer's memory" in cell.get_by_text("✓ Solved.").locator("..").inner_text()
