"""The real commands, called as a user calls them."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from gatekeeper.cli.main import main

# The split is keyed by the site's secret, so a fixed one makes every verdict repeatable.
SECRET = bytes(range(32))
TERMS = {"purpose": "A study", "recipient": "A university"}
QUICK = ("--effort", "quick", "--models", "boosted")


class Reply(dict):
    """What a command printed with --json. `text` is all that it printed, on both streams."""

    text = ""


def gatekeeper(*words, code=0):
    """Run a command in this process. `code` is the exit code that it must have."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        ended = main([*map(str, words), "--json"])
    assert ended == code, out.getvalue() + err.getvalue()
    reply = Reply(json.loads(out.getvalue()))
    reply.text = out.getvalue() + err.getvalue()
    return reply


def installed(*words, **options):
    """Run a command in a process of its own, with real workers. It costs seconds more."""
    options.setdefault("input", "")
    command = [sys.executable, "-m", "gatekeeper", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def trial_site(folder):
    gatekeeper("setup", "--site", folder, "--trial")
    (folder / "secret").write_bytes(SECRET)
    return folder


def drafted(rows, folder, *flags):
    """Save a table, and return the request that `init` drafts for it."""
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_csv(folder / "data.csv", index=False)
    gatekeeper("init", folder / "data.csv", *flags, "-o", folder / "request.yaml")
    return edited(folder / "request.yaml", **TERMS)


def edited(document, **changes):
    document.write_text(
        yaml.safe_dump(yaml.safe_load(document.read_text()) | changes, sort_keys=False)
    )
    return document


def text_of(report: Path):
    return " ".join(subprocess.check_output(["pdftotext", report, "-"], text=True).split())
