import subprocess
from pathlib import Path

import pytest
from certificates import self_signed
from etcd import Etcd
from harness import refusal, run, wait_for


def serve_tls(serve, name, *valid_for):
    cert, key = self_signed(name, *valid_for)
    return f"https://127.0.0.1:{serve('--tls_cert', cert, '--tls_key', key).port}"


def test_trainer_verifies_the_authority_and_the_name(serve):
    url = serve_tls(serve, "right")
    misnamed = serve_tls(serve, "misnamed", "DNS:other.example")
    assert "not trusted" in refusal("riomaster", "read", "--master", url)
    assert "not trusted" in refusal("riomaster", "read", "--master", url, "--tls_ca=misnamed.crt")
    assert "host name" in refusal(
        "riomaster", "read", "--master", misnamed, "--tls_ca=misnamed.crt"
    )
    assert "cannot reach" in refusal(
        "riomaster", "read", "--master", url.replace("s:", ":"), "--retry_for=0"
    )
    assert (
        len(
            run(
                "riomaster", "read", "--master", url, "--tls_ca=right.crt", "--output=lines"
            ).split()
        )
        == 1000
    )
    assert b'"done":1000' in subprocess.check_output(
        ["curl", "-s", "--cacert", "right.crt", url + "/v1/Status"]
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tls_cert=a.crt"], "both a certificate and the key"),
        (["--tls_cert=a.crt", "--tls_key=b.key"], "cannot use b.key"),
        (["--tls_cert=missing", "--tls_key=a.key"], "missing for TLS: there is no such file"),
    ],
)
def test_bad_certificate_files(data, flags, cause):
    self_signed("a"), self_signed("b")
    assert cause in refusal("master", "--port=0", "--training_dataset", data, *flags)


def test_etcd_with_tls_and_a_password_whose_token_expires(spawn, serve, data):
    cert, key = self_signed("etcd")
    etcd = Etcd(spawn, 1, f"--cert-file={cert}", f"--key-file={key}", "--bcrypt-cost=4", tls=cert)
    control = ["etcdctl", "--endpoints", etcd.endpoints, "--cacert", cert]
    for step in ("user add root:pa:ss-s3cret", "user grant-role root root", "auth enable"):
        subprocess.run([*control, *step.split()], check=True)
    Path("login").write_bytes(b"root:pa:ss-s3cret\r\n")
    Path("wrong").write_text("root:wrong-s3cret")
    flags = ("--job_id=j", "--endpoints", etcd.endpoints)

    def refused(*more):
        message = refusal("master", "--port=0", "--training_dataset", data, *flags, *more)
        assert "s3cret" not in message
        return message

    assert "not trusted" in refused("--etcd_auth_file=login")
    assert "--etcd_auth_file" in refused("--etcd_ca", cert)
    assert "invalid user ID or password" in refused("--etcd_ca", cert, "--etcd_auth_file=wrong")
    assert "must not hold a user" in refused("--endpoints=https://root:s3cret@127.0.0.1:1")
    master = serve(*flags, "--etcd_ca", cert, "--etcd_auth_file=login", "--ttl=60")
    task = master.take()
    for step in ("--user root:pa:ss-s3cret auth disable", "auth enable"):  # This voids all tokens.
        subprocess.run([*control, *step.split()], check=True)
    master.call("TaskFinished", lease=task["lease"])
    wait_for(lambda: "leads" in master.log())
    assert "s3cret" not in master.log() + master.http("GET", "/overview")[1].decode()


def test_leader_that_advertises_a_name_its_certificate_lacks_is_still_found(spawn, serve):
    cert, key = self_signed("master")
    flags = (
        "--job_id=j",
        "--endpoints",
        Etcd(spawn, 1).endpoints,
        "--host=localhost",
        "--tls_cert",
        cert,
        "--tls_key",
        key,
    )
    masters = ",".join(reversed([f"https://127.0.0.1:{serve(*flags).port}" for _ in range(2)]))
    for epoch in range(4):
        assert (
            len(
                run(
                    "riomaster",
                    "read",
                    "--master",
                    masters,
                    "--tls_ca",
                    cert,
                    "--pass",
                    epoch,
                    "--output=lines",
                ).split()
            )
            == 1000
        )
