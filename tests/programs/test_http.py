import base64
import contextlib
import json
import resource
import socket
import zlib
from pathlib import Path

import pytest
from harness import Refused, refusal, wait_for

CHUNKED = b"POST /v1/Status HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


def exchange(master, request):
    with master.connect() as peer:
        peer.sendall(request)
        peer.shutdown(socket.SHUT_WR)
        return peer.makefile("rb").read()


def post(method, body, headers=b""):
    return b"POST /v1/%s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s" % (
        method,
        headers,
        len(body),
        body,
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "bad JSON"),
        ("[]", "must be an object"),
        ("[" * 10000, "too deep"),
        (b'{"trainer":"\xff"}', "bad JSON"),
        ('{"max_tasks":"1"}', '"max_tasks" must be a whole number'),
        ('{"max_tasks":0}', '"max_tasks" must be at least 1'),
        ('{"pass":-1}', '"pass"'),
        ('{"pass":0.5}', '"pass"'),
        ('{"wait_ms":9007199254740992}', '"wait_ms"'),
        ('{"finished":["a",1]}', '"finished[1]" must be a string'),
        (json.dumps({"trainer": "x" * 300}), '"trainer" is over the limit'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_body_names_its_cause_and_takes_no_task(master, body, cause):
    status, reply = master.http("POST", "/v1/GetTask", body)
    assert status == 400
    assert cause in json.loads(reply)["error"]["message"]
    assert master.ledger()["todo"] == 1000


@pytest.mark.parametrize(
    "body", ["", '{"novel":[1],"pass":null,"max_tasks":1.0}', b"\xef\xbb\xbf{}\r\n"]
)
def test_lenient_bodies(master, body):
    assert json.loads(master.http("POST", "/v1/GetTask", body)[1])["tasks"][0]["id"] == 0


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"GET /healthz HTTP/1.0\r\n\r\n", 200),
        (b"GET /v1/Status?x=1 HTTP/1.1\r\n\r\n", 200),
        (
            CHUNKED + b"1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
            200,
        ),
        (b"GET /v1/GetTask HTTP/1.1\r\n\r\n", 405),
        (b"POST /v1/\xff HTTP/1.1\r\n\r\n", 404),
        (b"\x16\x03\x01 junk\r\n\r\n", 400),
        (b"POST /v1/Status HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /v1/Status HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 100000, 413),
        (CHUNKED + b"1;" + b"x" * 100000, 413),
        (post(b"Status", b" " * 2000000), 413),
    ],
    ids=lambda value: str(value)[:50],
)
def test_odd_http_gets_a_json_reply(master, request_bytes, status):
    head, body = exchange(master, request_bytes).split(b"\r\n\r\n", 1)
    assert head.startswith(b"HTTP/1.1 %d " % status)
    assert ("error" in json.loads(body)) == (status != 200)


def test_pipelined_requests_are_answered_in_order(master):
    replies = exchange(master, post(b"GetTask", b"{}") * 10).splitlines()
    assert [json.loads(r)["tasks"][0]["id"] for r in replies if r[:1] == b"{"] == list(range(10))


def test_expect_continue(master):
    with master.connect() as peer:
        peer.sendall(post(b"Status", b"{}", b"Expect: 100-continue\r\n")[:-2])
        assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        peer.sendall(b"{}")
        assert peer.recv(100).startswith(b"HTTP/1.1 200")


def test_peer_that_leaves_a_long_poll_takes_no_task(master):
    tasks = master.call("GetTask", max_tasks=10)["tasks"]
    with master.connect() as peer:
        peer.sendall(post(b"GetTask", b'{"wait_ms":600000}'))
        wait_for(lambda: master.call("Status")["waiting"] == 1)
    wait_for(lambda: master.call("Status")["waiting"] == 0)
    master.call("ReleaseTask", lease=tasks[3]["lease"])
    assert master.ledger()["todo"] == 100


def test_idle_and_slow_peers_cannot_use_up_the_descriptors(serve):
    master = serve(
        "--state_dir=state", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
    )
    with contextlib.ExitStack() as peers:
        for i in range(300):
            peers.enter_context(master.connect()).sendall(b"POST /v1/GetTask HT" * (i % 2))
        assert master.drain() == list(range(1000))


def test_peer_that_never_reads_stalls_nobody(master):
    with master.connect() as peer:
        peer.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            for _ in range(10000):
                peer.sendall(post(b"Status", b"") * 100)
        assert master.drain() == list(range(1000))


def test_token(serve):
    Path("token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    master = serve("--token_file=token")
    assert master.http("GET", "/healthz")[0] == 200
    for wrong in ("", "Bearer ", "Bearer s3cre", "Bearer s3creT", "Basic s3cret"):
        assert master.http("POST", "/v1/GetTask", headers={"Authorization": wrong})[0] == 401
    assert "token" in refusal("riomaster", "read", "--master", master.url)
    assert len(master.drain("--token_file=token")) == 1000
    assert "s3cret" not in master.log()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
def test_another_sites_page_cannot_drive_it(master, headers):
    assert master.http("POST", "/v1/GetTask", headers=headers)[0] == 403
    assert master.http("POST", "/v1/Status", headers={"Origin": master.url})[0] == 200
    assert master.ledger()["todo"] == 1000


def test_trainers_text_stays_on_one_log_line(serve):
    master = serve("--task_timeout_max=0")
    reason = 'x"\nforged line \x1b[2J'
    master.call("TaskFailed", lease=master.take()["lease"], reason=reason)
    assert master.call("ListSkipped")["skipped"][0]["reason"].endswith(reason)
    wait_for(lambda: "forged line" in master.log())
    assert "\nforged" not in master.log() and "\x1b" not in master.log()
    with pytest.raises(Refused, match="404 unknown_dataset"):
        master.call("GetTask", dataset=reason)


def test_absolute_form_target_is_served_and_its_host_counts(master):
    assert b'"datasets"' in master.http("POST", f"{master.url}/v1/Status?a=b")[1]
    assert b"<html" in master.http("GET", master.url)[1]
    foreign = master.http("POST", "http://site.example/v1/Status", headers={"Host": "localhost"})
    assert foreign[0] == 403


def sealed_checkpoint(content):
    sealed = content + zlib.crc32(content).to_bytes(4, "little")
    return "rio1." + base64.urlsafe_b64encode(sealed).decode().rstrip("=")


@pytest.mark.parametrize("empty_lists", [0, 1, 2, None])
def test_large_request_is_refused_in_bounded_memory(master, empty_lists):
    """Each byte of the checkpoint is a run of slots, of positions or of skips, or a JSON value."""
    count = 11 << 21
    if empty_lists is None:
        body = '{"unknown":[' + "0," * (count // 2) + "0]}"
    else:
        content = bytes([4 + empty_lists, 0, 0, 0, *[0] * empty_lists, 0x80, 0x80, 0x80, 11])
        body = json.dumps({"checkpoint": sealed_checkpoint(content + bytes(count))})
    status, reply = master.http("POST", "/v1/Restore", body)
    assert status == 413 and b"over the limit" in reply
    peak = Path(f"/proc/{master.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert int(peak) < 200_000
