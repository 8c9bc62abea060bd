import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gatekeeper.cli.main import cli


def invoke(*words, **settings):
    return CliRunner().invoke(cli, words, prog_name="gatekeeper", **settings)


@pytest.mark.parametrize("command", cli.commands)
def test_every_command_explains_itself_and_takes_json(command):
    result = invoke(command, "-h")
    assert result.exit_code == 0 and "--json" in result.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Missing command"),
        (["run", "request.yaml"], "--out"),
        (["check", "request.yaml", "--effort", "huge"], "--effort"),
        (["check", "request.yaml", "--workers", "0"], "--workers is not valid"),
        (["ledger"], "No site folder"),
    ],
)
def test_bad_usage_ends_with_2_and_one_json_document(words, cause):
    for placed in (["--json", *words], [*words, "--json"]):
        result = invoke(*placed)
        assert result.exit_code == 2 and cause in json.loads(result.stdout)["error"]


def test_the_site_may_stand_before_or_after_the_action_or_in_the_environment(tmp_path):
    site = str(tmp_path / "site")
    assert invoke("setup", "--trial", "--site", site).exit_code == 0
    for words in (["--site", site], ["--site", site, "list"], ["list", "--site", site]):
        assert invoke("ledger", *words).stdout == "No runs yet.\n"
    assert invoke("ledger", env={"GATEKEEPER_SITE": site}).stdout == "No runs yet.\n"


def test_the_shell_completes_commands():
    asked = {"_GATEKEEPER_COMPLETE": "bash_complete", "COMP_WORDS": "gk ap", "COMP_CWORD": "1"}
    assert invoke(env=asked).stdout == "plain,approve\n"


def test_help_loads_no_model_library():
    script = "import sys; from gatekeeper.cli.main import main; main(['-h']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "torch"} & set(loaded)


def test_a_reader_that_leaves_is_no_fault():
    command = [sys.executable, "-m", "gatekeeper", "policy", "show", "public"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
