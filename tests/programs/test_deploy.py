"""The files in deploy/, with the tools that check them, and their commands run for real."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from etcd import Etcd
from harness import BIN, PATIENCE, ROOT, WITH_PROGRAMS, free_port, wait_for

DEPLOY = ROOT / "deploy"
MASTERS = ["master.yaml", "masters-on-etcd.yaml"]


@pytest.fixture
def token(data):
    Path("token").write_text("s3cret")
    return {"Authorization": "Bearer s3cret"}


def here(text, **places):
    """With this test's folders and loopback addresses in place of a cluster's."""
    folders = {"/data/train": "data", "/secret/token": "token", "%d/token": "token"}
    folders |= {"/state/job": "state", "/var/lib/riomaster": "state", "0.0.0.0": "127.0.0.1"}
    for old, new in (folders | places).items():
        text = text.replace(old, new)
    assert all(host == "127.0.0.1" for host in re.findall(r"//([^:/]+)", text))
    return text


def container(name):
    *_, workload = yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
    (only,) = workload["spec"]["template"]["spec"]["containers"]
    return only


def test_systemd_unit(start_master, token):
    unit = (DEPLOY / "riomaster.service").read_text()
    Path("riomaster.service").write_text(unit.replace("/usr/bin", str(BIN)))
    verify = ["systemd-analyze", "verify", "./riomaster.service"]
    done = subprocess.run(verify, capture_output=True, text=True, check=True)
    assert "riomaster" not in done.stderr and "\nWants=network-online.target\n" in unit
    program, verb, *flags = shlex.split(re.search("ExecStart=(.*)", unit.replace("\\\n", ""))[1])
    assert (program, verb) == ("/usr/bin/riomaster", "serve")
    assert len(start_master(*map(here, flags)).drain("--token_file=token")) == 1000


@pytest.mark.parametrize("manifest", MASTERS)
def test_commands_and_probes_of_the_manifests(start_master, spawn, token, manifest):
    pod, job = container(manifest), container("trainers.yaml")
    assert pod["command"] == ["riomaster", "serve"]
    places = {"http://$(POD).riomaster-peers:8080": "http://127.0.0.1:1"}
    if "etcd" in manifest:
        places["http://etcd:2379"] = Etcd(spawn, 1).endpoints
    master = start_master(*(here(flag, **places) for flag in pod["args"]))
    for probe in ("livenessProbe", "readinessProbe"):
        assert master.http("GET", pod[probe]["httpGet"]["path"])[0] == 200
    master.headers = token

    def trainer(**more):
        flags = [here(flag, **{"http://riomaster:8080": master.url}) for flag in job["args"]]
        settings = {entry["name"]: here(entry["value"]) for entry in job["env"]}
        return spawn([*job["command"], *flags], env=WITH_PROGRAMS | settings | more)

    preempted = trainer(RIOMASTER_RECORD_TIME="200ms")
    wait_for(lambda: master.ledger()["pending"])
    preempted.send_signal(signal.SIGTERM)
    assert preempted.wait(PATIENCE) != 0 and master.ledger()["pending"] == 0
    assert trainer().wait(PATIENCE) == 0 and master.ledger()["done"] == 1000
    master.process.terminate()
    assert master.finish()[0] == 0


def test_api_server_takes_the_manifests(spawn):
    # With the variable set, as in CI, it must be there.
    found = os.environ.get("RIOMASTER_KUBE_APISERVER") or shutil.which("kube-apiserver")
    if not found:
        pytest.skip("kube-apiserver is not installed; conda-forge has it as kubernetes-server")
    subprocess.run(["openssl", "genrsa", "-out", "accounts.key", "2048"], check=True)
    Path("users.csv").write_text("s3cret,admin,1,system:masters\n")
    flags = {
        "etcd-servers": Etcd(spawn, 1).endpoints,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": (port := free_port()),
        "endpoint-reconciler-type": "none",
        "cert-dir": "certificates",
        "token-auth-file": "users.csv",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
        "service-account-issuer": "https://127.0.0.1",
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    with open("apiserver.log", "w") as log:
        server = spawn([found, *(f"--{name}={value}" for name, value in flags.items())], stderr=log)

    def kubectl(*arguments, stdin=None):
        assert server.poll() is None, Path("apiserver.log").read_text()
        access = [f"--server=https://127.0.0.1:{port}", "--token=s3cret", "--kubeconfig=/dev/null"]
        access += ["--certificate-authority=certificates/apiserver.crt", "--cache-dir=cache"]
        program = Path(found).with_name("kubectl")
        return subprocess.run(
            [program, *access, *arguments], input=stdin, capture_output=True, text=True
        )

    wait_for(lambda: kubectl("get", "--raw=/readyz").stdout == "ok")
    for space, manifest in enumerate(MASTERS):
        labels = {"pod-security.kubernetes.io/warn": "restricted"}
        metadata = {"name": f"job{space}", "labels": labels}
        namespace = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        assert kubectl("create", "-f-", stdin=namespace).returncode == 0
        apply = ("apply", f"--namespace=job{space}", "--validate=strict", "--warnings-as-errors")
        for name in (manifest, "trainers.yaml", "map.yaml"):
            done = kubectl(*apply, "-f", DEPLOY / "kubernetes" / name)
            assert (done.returncode, done.stderr) == (0, "") and "created" in done.stdout
    misspelt = (DEPLOY / "kubernetes/master.yaml").read_text().replace("livenessProbe", "liveProbe")
    assert "liveProbe" in kubectl(*apply, "-f-", stdin=misspelt).stderr


def test_alerts_fire_on_real_metrics_and_only_when_they_should(master):
    rules = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"][0]["rules"]
    metrics = master.http("GET", "/metrics")[1].decode()
    for name in re.findall(r"riomaster_\w+", " ".join(rule["expr"] for rule in rules)):
        assert f"# TYPE {name} " in metrics

    sound = {"up": "1x30", "riomaster_leader": "1x30", "riomaster_failed": "0x30"}
    sound |= {"riomaster_lost_records": "5x30", "riomaster_stalled_trainers": "0x25 1x4"}
    sound |= {"riomaster_loader_slowest_waiting_ratio": "0.05x30", "riomaster_starting": "0x30"}
    faults = [
        (None, {}),
        (None, {"riomaster_leader": "0x30", "riomaster_starting": "1x30"}),
        ("RiomasterHasNoLeader", {"up": "_x30", "riomaster_leader": "_x30"}),
        ("RiomasterHasNoLeader", {"riomaster_leader": "0x30"}),
        ("RiomasterHasNoLeader", {"up": "0x30", "riomaster_leader": "_x30"}),
        ("RiomasterJobFailed", {"riomaster_failed": "1x30"}),
        ("RiomasterLosesRecords", {"riomaster_lost_records": "5x25 6x4"}),
        ("RiomasterLosesRecords", {"riomaster_lost_records": "_x25 6x4"}),
        ("RiomasterTrainersStalled", {"riomaster_stalled_trainers": "2x30"}),
        ("RiomasterTrainingWaitsForData", {"riomaster_loader_slowest_waiting_ratio": "0.5x30"}),
    ]
    assert {alert for alert, _ in faults if alert} == {rule["alert"] for rule in rules}
    cases = [
        {
            "interval": "1m",
            "input_series": [
                {"series": name + '{job="riomaster"}', "values": values}
                for name, values in (sound | fault).items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "30m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}][
                        : bool(alert)
                    ],
                }
            ],
        }
        for alert, fault in faults
    ]
    suite = {"rule_files": [str(DEPLOY / "alerts.yaml")], "tests": cases}
    Path("suite.yaml").write_text(json.dumps(suite))
    subprocess.run(["promtool", "check", "rules", DEPLOY / "alerts.yaml"], check=True)
    subprocess.run(["promtool", "test", "rules", "suite.yaml"], check=True)
