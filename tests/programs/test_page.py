import base64
import os
import shutil
import struct
import zlib
from pathlib import Path

import pytest
import riomaster
from harness import wait_for
from mixes import make_sources, with_datasets
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

HOSTILE = '<img src=x onerror="document.title=1"></script>\'' + "W" * 15


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "disable-gpu",
        "disable-dev-shm-usage",
        "disable-background-networking",
        "disable-component-update",
        "no-first-run",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument("--" + flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def shows(browser, text):
    return wait_for(lambda: text in browser.find_element(By.TAG_NAME, "body").text)


def look(browser, name, width, scheme):
    """Returns the background colour. RIOMASTER_SCREENSHOTS names a folder for pictures."""
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia",
        {"features": [{"name": "prefers-color-scheme", "value": scheme}]},
    )
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": width, "height": 1100, "deviceScaleFactor": 1, "mobile": False},
    )
    if folder := os.environ.get("RIOMASTER_SCREENSHOTS"):
        picture = browser.execute_cdp_cmd("Page.captureScreenshot", {})["data"]
        Path(folder, f"{name}-{width}-{scheme}.png").write_bytes(base64.b64decode(picture))
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    return browser.execute_script("return getComputedStyle(document.body).backgroundColor")


def test_hostile_names_stay_text_in_every_look(serve, browser):
    master = serve("--data_root=data", "--task_timeout_max=0", "--job_id", HOSTILE)
    master.call("SetDataset", name=HOSTILE, globs="0.rio")
    profile = dict.fromkeys(("host", "device", "model"), HOSTILE)
    slow = master.take(trainer=HOSTILE * 3, profile=profile)
    master.call("TaskFailed", lease=master.take()["lease"], reason=HOSTILE * 9)
    master.call("SetPhase", phase=HOSTILE)
    master.call("ReportModel", name=HOSTILE * 5, metric=0.25)
    browser.get(master.url)
    shows(browser, "100 skipped")
    master.call("TaskFinished", lease=master.take(trainer="fast")["lease"])
    master.call(
        "Heartbeat", trainer=HOSTILE * 3, progress=[{"lease": slow["lease"], "consumed": 1}]
    )
    shows(browser, "straggler")

    assert browser.find_element(By.TAG_NAME, "body").text.count(HOSTILE) >= 20
    assert browser.title == "riomaster" and not browser.find_elements(By.TAG_NAME, "img")
    assert look(browser, "hostile", 1200, "light") != look(browser, "hostile", 360, "dark")
    fetched = browser.execute_script(
        "return performance.getEntriesByType('resource').map(r => r.name)"
    )
    assert fetched and all(url.startswith(master.url) for url in fetched)
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
    master.kill()
    shows(browser, "No news from the master")


def test_one_failed_task_shows_among_a_million(start_master, browser):
    body = bytes(4)
    Path("a.rio").write_bytes(
        (b"\x04\x03\x02\x01" + struct.pack("<4I", zlib.crc32(body), 0, 4, 1) + body) * 10**6
    )
    master = start_master(
        "--training_dataset=a.rio", "--chunk_per_task=1", "--task_timeout_max=0", "--shuffle"
    )
    master.call("TaskFailed", lease=master.take()["lease"])
    leases = []
    for _ in range(8):
        leases = [
            t["lease"] for t in master.call("GetTask", max_tasks=4000, finished=leases)["tasks"]
        ]
    browser.get(master.url)
    shows(browser, "1,000,000 tasks")
    look(browser, "million", 1200, "dark")
    count = "return document.querySelectorAll('.map ' + arguments[0]).length"
    counts = [browser.execute_script(count, kind) for kind in ("i", ".failed", ".pending")]
    assert counts == [600, 1, 4]


def test_token_is_asked_for_and_opens_the_results_too(serve, browser):
    Path("token").write_text("s3cret")
    master = serve("--token_file=token")
    browser.get(master.url)
    for token, expected in (("wrong", "the token is wrong"), ("s3cret", "1,000 todo")):
        field = wait_for(lambda: (f := browser.find_element(By.ID, "token")).is_displayed() and f)
        field.clear()
        field.send_keys(token + "\n")
        shows(browser, expected)
    assert "s3cret" not in browser.page_source + browser.current_url
    browser.find_element(By.ID, "download").click()
    wait_for(
        lambda: (
            Path("results.csv").exists() and Path("results.csv").read_text().startswith("trainer,")
        )
    )


def test_mix_shows_each_sources_share_and_passes(start_master, browser, tmp_path):
    files = make_sources(web=1500, code=100, old=10)
    master = with_datasets(start_master("--data_root", tmp_path), files)
    with riomaster.Loader(master.url, weights={"web": 3, "code": 1, "old": 0}) as loader:
        loader.skip(999)
        next(iter(loader))
    browser.get(master.url)
    shows(browser, "Share so far")
    rows = [row.text.split()[:5] for row in browser.find_elements(By.CSS_SELECTOR, "#mix tr")]
    assert rows[1:] == [
        ["code", "25.0%", "25.1%", "2.51", "251"],
        ["old", "paused", "0.0%", "0.00", "0"],
        ["web", "75.0%", "74.9%", "0.49", "749"],
    ]
    look(browser, "mix", 1200, "light")
