"""The one HTML page, which holds its data or else asks the server that sent it."""

import base64
import gzip
import hashlib
import html
import json
from importlib.resources import files
from string import Template

import msgspec
from msgspec.structs import replace

from densiflow.reports.views import Page

_SCRIPTS = ("elements.js", "cards.js", "live.js", "page.js")
# The head of each list stays plain text, like the title and the summary. All else is compressed.
_PLAIN_ITEMS = 40


def to_json(content: object) -> str:
    """ASCII without `<`, so that no text can end the script element that holds it."""
    plain = msgspec.to_builtins(content, enc_hook=lambda numpy_value: numpy_value.tolist())
    return json.dumps(plain, separators=(",", ":")).replace("<", "\\u003c")


def render(title: str, pages: list[Page]) -> str:
    """With no `pages` it is the live page."""
    own = files("densiflow.reports")
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    script = "\n".join((own / name).read_text("utf-8") for name in _SCRIPTS)
    policy = [
        "default-src 'none'",
        f"script-src {_hash(plotly)} {_hash(script)}",
        "style-src 'unsafe-inline'",
        "img-src data: blob:",
        "connect-src 'none'" if pages else "connect-src 'self'",
    ]
    return Template((own / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title).encode(errors="replace").decode(),
        policy="; ".join(policy),
        style=(own / "page.css").read_text("utf-8"),
        data=to_json(list(map(_packed, pages))),
        plotly=plotly,
        script=script,
    )


def _packed(page: Page) -> dict[str, object]:
    """page.js puts it together again."""
    head, bulk = replace(page, streams=[]), {"streams": list[object](page.streams)}
    for name in ("incidents", "ranking"):
        if listing := getattr(page, name):
            setattr(head, name, replace(listing, items=listing.items[:_PLAIN_ITEMS]))
            bulk[name] = listing.items[_PLAIN_ITEMS:]
    zipped = gzip.compress(to_json(bulk).encode(), compresslevel=4, mtime=0)
    return {"head": head, "bulk": base64.b64encode(zipped).decode()}


def _hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
