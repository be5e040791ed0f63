"""Print Binder and Colab links for this clone, from its git remote."""

import argparse
import re
import subprocess
from urllib.parse import quote

from tools.sources import ROOT, lessons

_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://)?(?:[^@/]+@)?([\w-]+(?:\.[\w-]+)+)(?::\d+/|[:/])/?(.+?)(?:\.git)?/?"
)


def links(remote: str, branch: str) -> list[str]:
    """Any user name or token in `remote` is left out."""
    if not (parts := _REMOTE.fullmatch(remote)):
        raise ValueError("the remote is not on a code host, so Binder and Colab cannot reach it")
    host, project = parts[1].lower(), parts[2]
    providers = {"github.com": f"gh/{project}", "gitlab.com": f"gl/{quote(project, safe='')}"}
    source = providers.get(host) or f"git/{quote(f'https://{host}/{project}.git', safe='')}"
    first = quote(f"lab/tree/notebooks/{lessons()[0].notebook.name}", safe="")
    found = [f"Binder: https://mybinder.org/v2/{source}/{quote(branch, safe='')}?urlpath={first}"]
    if host != "github.com":
        return [*found, "Colab opens notebooks only from GitHub. Upload the .ipynb file there instead."]
    colab = f"https://colab.research.google.com/github/{project}/blob/{quote(branch)}/notebooks"
    found += [f"Colab, {lesson.number}: {colab}/{lesson.notebook.name}" for lesson in lessons()]
    return [*found, f'On Colab, run this first: %pip install "git+https://github.com/{project}.git@{branch}"']


def _git(*words: str) -> str:
    try:
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True).stdout.strip()
    except OSError:
        raise SystemExit("git is not installed, so the remote cannot be read.") from None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python start.py links", description=__doc__)
    parser.add_argument("remote", nargs="?", default="origin")
    name = parser.parse_args().remote
    if not (remote := _git("config", "--get", f"remote.{name}.url")):
        raise SystemExit(f"This clone has no remote called {name}. Push it to a public repository first.")
    try:
        print(*links(remote, _git("branch", "--show-current") or _git("rev-parse", "HEAD")), sep="\n")
    except ValueError as error:
        raise SystemExit(f"No links: {error}.") from None


if __name__ == "__main__":
    main()
