"""The reference pages against the programs, and the shell examples."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from harness import PATIENCE, ROOT, WITH_PROGRAMS, numbers, run

API = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())


@pytest.mark.parametrize("verb", ["serve", "read", "status"])
def test_flags_page_has_every_flag(verb):
    section = (ROOT / "docs/flags.md").read_text().split(f"## {verb}\n")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `(--\w+)`", section, re.MULTILINE)
    assert sorted(listed) == sorted(
        re.findall(r"^  (--\w+) ", run("riomaster", verb, "--help").decode(), re.MULTILINE)
    )


def test_curl_trainer(master):
    output = subprocess.check_output(
        [ROOT / "examples/curl_trainer.sh", master.url], env=WITH_PROGRAMS, timeout=PATIENCE
    )
    assert numbers(output) == list(range(1000)) and master.ledger()["done"] == 1000


def test_demo():
    output = subprocess.check_output(ROOT / "scripts/demo", timeout=PATIENCE).decode()
    assert "done 6000 + skipped 0 = 6000" in output and "read 6000 of 6000" in output


def strict(schema):
    """With references resolved, and no room for a field that the description lacks."""
    if "$ref" in schema:
        return strict(API["components"]["schemas"][schema["$ref"].rsplit("/", 1)[1]])
    result = dict(schema)
    if "properties" in schema:
        result["properties"] = {name: strict(field) for name, field in schema["properties"].items()}
        result["additionalProperties"] = False
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = strict(schema[key])
    return result


def schemas(method):
    post = API["paths"]["/v1/" + method]["post"]
    return [
        strict(part["content"]["application/json"]["schema"])
        for part in (post["requestBody"], post["responses"]["200"])
    ]


METHODS = [path[4:] for path in API["paths"] if path.startswith("/v1/")]


def test_openapi_has_every_method_and_only_real_request_fields(master):
    headers = "".join(path.read_text() for path in ROOT.glob("include/**/*.h"))
    assert sorted(METHODS) == sorted(re.findall(r'kMethod = "(\w+)"', headers))
    for method in METHODS:
        fields = re.search(rf"STRUCT\({method}Request,\s*\(\),\s*\((.*?)\)", headers, re.DOTALL)[1]
        assert sorted(schemas(method)[0]["properties"]) == sorted(re.findall(r"\w+", fields))
        for field in schemas(method)[0]["properties"]:
            status, body = master.http("POST", "/v1/" + method, json.dumps({field: [[]]}))
            assert status == 400 and f'field "{field}' in json.loads(body)["error"]["message"]


def test_openapi_fits_real_replies(serve):
    master = serve(
        "--shuffle",
        "--data_root=data",
        "--nnodes=1:2",
        "--mode=collective",
        "--passes=1",
        "--job_id=j",
    )
    called = set()

    def call(method, **fields):
        request, reply = schemas(method)
        jsonschema.validate({name.rstrip("_"): value for name, value in fields.items()}, request)
        jsonschema.validate(answer := master.call(method, **fields), reply)
        called.add(method)
        return answer

    call("GetTask"), call("GetJob")
    first, second, third, *_ = call("GetTask", trainer="a", max_tasks=10, profile={"device": "d"})[
        "tasks"
    ]
    call(
        "Heartbeat",
        trainer="a",
        progress=[{"lease": first["lease"], "consumed": 1}, {"lease": "x"}],
    )
    call(
        "TaskFinished",
        lease=first["lease"],
        skipped=[{"position": 5, "records": 15, "reason": "r"}],
    )
    call("CheckChunk", path=first["spans"][0]["path"])
    call("TaskFailed", lease=second["lease"])
    call("ReleaseTask", lease=third["lease"], consumed=3)
    saved = call("GetCheckpoint")
    call("RequestSaveModel", trainer="a"), call("SetPhase", phase="p")
    call("ReportModel", name="m", metric=0.5, **saved)
    call("Restore", trainer="a", exclusive=True, **saved)
    call("GetPlan", trainer="a")
    (
        call("LocateRecords", ranges=[{"begin": 5, "end": 205}]),
        call("ReportPosition", trainer="a", **saved),
    )
    call("ReportDamage", skipped=[{"id": 0, "records": 1}]), call("Restore", **saved)
    call("ChooseFiles", key="k"), call("ChooseFiles", key="k", finished=True)
    call("SetDataset", name="d", globs=["0.rio"]), call("DropDataset", name="d")
    for method in ("ListSkipped", "ListTrainers", "ListResults", "GetJob"):
        call(method)
    leases = [task["lease"] for task in call("GetTask", trainer="a", max_tasks=10)["tasks"]]
    assert call("GetTask", trainer="a", finished=leases)["state"] == "stopped"
    call("GetTask", trainer="a", pass_=0), call("Status"), call("GetJob")
    assert called == set(METHODS)
    jsonschema.validate(
        json.loads(master.http("POST", "/v1/TaskFinished")[1]),
        strict(API["components"]["schemas"]["Error"]),
    )
    for path in API["paths"]:
        assert "get" not in API["paths"][path] or master.http("GET", path)[0] == 200
