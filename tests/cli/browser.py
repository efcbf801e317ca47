"""Opens a page in headless Chromium, with no network."""

import html
import json
import os
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1200,1000",
    "--allow-file-access-from-files",
    "--virtual-time-budget=20000",
    *["--no-sandbox"] * (os.geteuid() == 0),
]
# The pages forbid scripts, so one in a frame around them asks the browser what it made of them.
_PROBE = """<meta charset="utf-8"><pre></pre><iframe src="%s" width="1170" height="950"></iframe>
<script>onload = () => {
  const frame = frames[0], page = frame.document;
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.body.innerText,
    scripts: page.scripts.length,
    fetched: frame.performance.getEntriesByType("resource").map(entry => entry.name),
    images: [...page.images].map(image => image.alt),
    broken: [...page.images].filter(image => !image.naturalWidth).length,
    overflows: page.documentElement.scrollWidth > frame.innerWidth,
  });
}</script>"""


def rendered(page, scratch):
    """The page's text and the names of its figures, once it is found whole and inert."""
    probe = scratch / "probe.html"
    probe.write_text(_PROBE % page.resolve().as_uri())
    profile = f"--user-data-dir={scratch / 'profile'}"
    command = [CHROMIUM, *_FLAGS, profile, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    found = json.loads(html.unescape(dom.partition("<pre>")[2].partition("</pre>")[0]))
    assert not any(found[fault] for fault in ("scripts", "fetched", "broken", "overflows")), found
    return found["text"], found["images"]
