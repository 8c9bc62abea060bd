import json
import shutil
from datetime import date

from gatekeeper.cli.main import main
from tests.pipeline.ward import fresh


def test_a_nightly_batch_goes_past_a_bad_request_and_skips_an_unchanged_one(ward, capsys):
    ward.models(fresh=fresh)
    broken = shutil.copy(ward.request, ward.folder / "broken.yaml")  # its data is not beside it
    log = ward.folder / "log.jsonl"
    words = ["run", broken, ward.request, "--out", ward.out, "--site", ward.site, "--dated"]
    words += ["--models", "fresh", "--workers", "1", "--json", "--log", log]

    def night():
        assert main(list(map(str, words))) == 2
        out, err = capsys.readouterr()
        assert all(json.loads(line)["stage"] for line in (err + log.read_text()).splitlines())
        return json.loads(out)["runs"]

    bad, good = night()
    assert (bad["status"], good["status"], good["unchanged"]) == ("error", "released", False)
    assert good["folder"] == str(ward.out / date.today().isoformat() / "request")
    ward.tasks.clear()
    _, again = night()
    assert again["unchanged"] and again["folder"] == good["folder"] and not ward.tasks
