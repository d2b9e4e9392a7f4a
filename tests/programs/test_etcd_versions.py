"""Replies of etcd versions that cannot be installed here, through a proxy before a real member."""

import subprocess
from pathlib import Path

import pytest
from certificates import self_signed
from etcd import Etcd, Gateway
from harness import generate, refusal, wait_for


def on(*endpoints):
    return ("--job_id=j", "--ttl=4", "--endpoints=" + ",".join(endpoints))


def enable_auth(etcd, *flags):
    for step in ("user add root:secret", "user grant-role root root", "auth enable"):
        command = ["etcdctl", "--endpoints", etcd.endpoints, *flags, *step.split()]
        subprocess.run(command, check=True)
    Path("login").write_text("root:secret")


@pytest.mark.parametrize("field", ["code", "grpc_code"])
def test_token_that_a_keep_alive_refuses_is_renewed(spawn, serve, field):
    etcd = Etcd(spawn, 1, "--bcrypt-cost=4")
    enable_auth(etcd)
    tokens = []

    def expire_the_first(request, _):
        if request.path.endswith("keepalive"):
            tokens.append(request.headers["Authorization"])
            if tokens[-1] == tokens[0]:
                return 401, {"error": {field: 16, "message": "etcdserver: invalid auth token"}}

    with Gateway(etcd.ports[0], expire_the_first) as gateway:
        serve(*on(gateway.url), "--etcd_auth_file=login")
        wait_for(lambda: len(tokens) > 1)
    assert tokens[1] != tokens[0]


@pytest.mark.parametrize("message", ["rpc not supported for learner", "not capable"])
def test_learner_is_passed_over(spawn, serve, message):
    etcd, other = Etcd(spawn, 1), Etcd(spawn, 1)
    refused = (400, {"code": 9, "message": f"etcdserver: {message}"})
    with Gateway(other.ports[0], lambda *_: refused) as learner:
        assert serve(*on(learner.url, etcd.endpoints)).take()["id"] == 0


def test_state_is_loaded_through_a_gateway_with_a_limit_on_replies(spawn, start_master):
    etcd = Etcd(spawn, 1)
    flags = ("--training_dataset", generate("a.rio", 12000, 0, 1), "--chunk_per_task=1")
    first = start_master(*flags, "--job_id=j", "--ttl=60", "--endpoints", etcd.endpoints)
    for i in range(3):
        first.call("GetTask", trainer="t" * 250, request_id=str(i) * 250, max_tasks=4000)
    first.process.terminate()
    first.finish()
    refusals = []

    def limit(_, body):
        if (size := len(body) * 3 // 4) > 4 << 20:
            refusals.append(f"grpc: received message larger than max ({size} vs. 4194304)")
            return 429, {"code": 8, "message": refusals[-1]}

    with Gateway(etcd.ports[0], limit) as gateway:
        second = start_master(*flags, "--job_id=j", "--ttl=60", "--endpoints", gateway.url)
        assert second.ledger()["pending"] == 12000 and refusals


def test_client_certificate_with_a_common_name_is_named_as_the_cause(spawn, data):
    cert, key = self_signed("etcd", subject="/CN=root")
    flags = (f"--cert-file={cert}", f"--key-file={key}", f"--trusted-ca-file={cert}")
    etcd = Etcd(spawn, 1, *flags, "--client-cert-auth", "--bcrypt-cost=4", tls=cert, key=key)
    enable_auth(etcd, "--cacert", cert, "--cert", cert, "--key", key)
    tls = ("--etcd_ca", cert, "--etcd_cert", cert, "--etcd_key", key, "--etcd_auth_file=login")
    assert "common name (CN)" in refusal(
        "master", "--port=0", "--training_dataset", data, *on(etcd.endpoints), *tls
    )
