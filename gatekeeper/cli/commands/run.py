"""`run` and `audit`."""

import argparse
from pathlib import Path

from gatekeeper.cli import run_options
from gatekeeper.cli.reply import Commands, Reply, add_command, site_folder


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", "generate, attack, decide and report", _run)
    parser.add_argument(
        "requests", nargs="+", type=Path, metavar="REQUEST", help="several go to RUN/NAME each"
    )
    run_options.add_working(parser)
    run_options.add_training(parser)
    run_options.add_judging(parser)
    parser.add_argument(
        "--dated",
        action="store_true",
        help="for a timer: write to RUN/DATE/NAME, and skip a request whose inputs are unchanged",
    )

    parser = add_command(
        commands, "audit", "judge a synthetic file that was made elsewhere", _audit
    )
    parser.add_argument(
        "request", type=Path, metavar="REQUEST", help="its data is what the file was made from"
    )
    parser.add_argument("--synthetic", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--holdout", type=Path, metavar="FILE", help="real patients that the generator never saw"
    )
    run_options.add_working(parser)
    run_options.add_judging(parser)


def _run(arguments: argparse.Namespace) -> Reply:
    site, options = site_folder(arguments), run_options.options_from(arguments)
    if arguments.dated or len(arguments.requests) > 1:
        return _run_all(arguments)

    from gatekeeper.cli.progress import watching
    from gatekeeper.cli.summary import summarise
    from gatekeeper.pipeline.run import run

    with watching(arguments) as listener:
        return summarise(run(arguments.requests[0], arguments.out, site, options, listener))


def _run_all(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.cli.failure import failure_document
    from gatekeeper.cli.progress import watching
    from gatekeeper.cli.summary import summarise
    from gatekeeper.pipeline.batch import run_all
    from gatekeeper.pipeline.events import Event
    from gatekeeper.pipeline.run import Run

    site, options = site_folder(arguments), run_options.options_from(arguments)
    documents, lines = [], []
    with watching(arguments) as listener:
        for request, end in run_all(
            arguments.requests, arguments.out, site, options, listener, arguments.dated
        ):
            if isinstance(end, Run):
                reply = summarise(end)
                document = reply.document | {"exit_code": reply.exit_code}
                unchanged = " (unchanged, skipped)" if end.unchanged else ""
                line = f"{request}: {end.status.replace('_', ' ')}{unchanged}, in {end.folder}"
            else:
                document, line = failure_document(end), f"{request}: error. {end}"
            listener(Event("report", line, level="warning" if document["exit_code"] else "info"))
            documents.append({"request": str(request), **document})
            lines.append(line)
    # A fault needs attention before a bad input, and that before a refusal.
    exit_code = min((int(d["exit_code"]) for d in documents if d["exit_code"]), default=0)
    return Reply({"runs": documents, "exit_code": exit_code}, "\n".join(lines), exit_code)


def _audit(arguments: argparse.Namespace) -> Reply:
    site, options = site_folder(arguments), run_options.options_from(arguments)

    from gatekeeper.cli.progress import watching
    from gatekeeper.cli.summary import summarise
    from gatekeeper.pipeline.run import audit

    files = (arguments.request, arguments.synthetic, arguments.holdout)
    with watching(arguments) as listener:
        return summarise(audit(*files, arguments.out, site, options, listener))
