"""The server's status page, in a browser."""

import ssl
import urllib.error

import pytest
from hone.v1 import fleet_pb2, leases_pb2

from api import Client, Job, PretendWorker, pretend_class
from cluster import CLIENT, WORKER, WRONG, wait_for

MARKUP = "<img src=x onerror=alert(1)>'\"&amp;<!--"


def rows(browser, table):
    """The text of each cell, by row and without the headings."""
    cells = "row => [...row.cells].map(cell => cell.textContent)"
    return browser.evaluate(f"[...document.getElementById('{table}').rows].slice(1).map({cells})")


def follow(browser, text):
    browser.open(browser.evaluate(f"[...document.links].find(a => a.text == '{text}').href"))


def test_it_shows_jobs_devices_and_each_class_s_report(cluster, model, tmp_path, browser):
    cluster.start_server("--http", "127.0.0.1:0")
    home = f"http://{cluster.http}/"
    browser.open(home)
    assert browser.texts("p") == ["There are no jobs.", "No worker has connected yet."]

    other = PretendWorker(cluster, "b", pretend_class("other"))
    with PretendWorker(cluster, "a"), other:
        outputs = ["-o", tmp_path / "{device}.so", "--report", tmp_path / "{device}.html"]
        cluster.client("tune", model, *outputs, "--trials", 40)
    other.leave()
    client = Client(cluster)
    waiting = client.submit(model, device_classes=["other"], budget_seconds=30)
    running = client.submit(model, device_classes=["pretend"], trials=20)
    worker = PretendWorker(cluster, "a")
    assert worker.complete(worker.take())
    wait_for(lambda: client.get(waiting).state == Job.STATE_WAITING)
    trials = wait_for(lambda: client.get(running).runs[0].progress.trials)

    browser.open(home)
    assert [[row[0], row[2], *row[4:]] for row in rows(browser, "jobs")] == [
        ["job 3", "tuning", "1", str(trials), ""],
        ["job 2", "waiting", "1", "0", "waiting for a worker of class other"],
        ["job 1", "succeeded", "2", "80", ""],
    ]
    classes = {row[0]: row[-1] for row in rows(browser, "classes")}
    assert classes == {"other": "offline", "pretend": "online"}
    assert [row[:3] for row in rows(browser, "workers")] == [["a", "pretend", "idle"]]
    browser.assert_is_plain_and_fits()
    browser.screenshot("status")
    browser.open(home, width=420, dark=True)
    browser.assert_is_plain_and_fits()
    browser.screenshot("status-narrow")

    follow(browser, "job 1")
    assert browser.texts("h1") == ["Job 1: dense.onnx"]
    assert [row[:3] for row in rows(browser, "runs")] == [
        [name, "succeeded", "40"] for name in classes
    ]
    for name in classes:
        follow(browser, name)
        assert len(browser.texts("#report svg")) >= 3
        browser.assert_is_plain_and_fits()
        report = cluster.get(f"/job?id=1&class={name}").partition("<div id=report>")[2]
        assert report.rpartition("</div>")[0] in (tmp_path / f"{name}.html").read_text()
    browser.screenshot("status-job")

    # Only what may still change is loaded again.
    refresh = [cluster.open(path).headers["Refresh"] for path in ("/", "/job?id=3", "/job?id=1")]
    assert refresh == ["5", "5", None]


def test_names_from_models_clients_and_workers_stay_text(cluster, model, browser):
    cluster.start_server("--http", "127.0.0.1:0")
    client = Client(cluster)
    spec = fleet_pb2.JobSpec(model=client.upload(model, MARKUP), dims=[f"{MARKUP}=1"])
    failed = client.finish(client.stub.SubmitJob(fleet_pb2.SubmitJobRequest(spec=spec)))
    kind = pretend_class()
    kind.cpu = MARKUP
    worker = PretendWorker(cluster, MARKUP, kind)
    client.submit(model)
    fault = leases_pb2.CompleteLeaseRequest(worker=worker.id, lease=worker.take().id, error=MARKUP)
    worker.stub.CompleteLease(fault)

    browser.open(f"http://{cluster.http}/")
    assert rows(browser, "jobs")[1][1] == rows(browser, "classes")[0][1] == MARKUP
    assert [[row[0], row[-1]] for row in rows(browser, "workers")] == [[MARKUP, MARKUP]]
    browser.assert_is_plain_and_fits()
    follow(browser, "job 1")
    assert browser.driver.title == f"Job 1: {MARKUP}"
    assert browser.texts("code") == [f"--dim {MARKUP}=1"]
    assert MARKUP in failed.error.message
    assert browser.texts(".warning") == [failed.error.message]
    browser.assert_is_plain_and_fits()
    browser.screenshot("status-failed")


def test_a_browser_logs_in_with_a_client_token(cluster, browser):
    tls = ssl.create_default_context(cafile=cluster.start_guarded(tls=True))
    for path in ("/", "/job?id=1", "/unknown"):
        for token, status in ((None, "401"), (WRONG, "401"), (WORKER, "403")):
            with pytest.raises(urllib.error.HTTPError, match=status):
                cluster.get(path, token, tls)
    assert "no jobs" in cluster.get("/", CLIENT, tls)

    browser.open(f"https://anyone:{CLIENT}@{cluster.http}/")
    assert browser.texts("h2") == ["Jobs", "Devices"]
    assert "secret" not in cluster.server.log.read_text()


def test_older_jobs_have_pages_and_bad_requests_change_nothing(cluster, model, browser):
    cluster.start_server("--http", "127.0.0.1:0")
    client = Client(cluster)
    for _ in range(26):
        client.stub.CancelJob(fleet_pb2.CancelJobRequest(id=client.submit(model).id))
    browser.open(f"http://{cluster.http}/")
    assert len(rows(browser, "jobs")) == 25
    follow(browser, "Older jobs")
    assert [row[0] for row in rows(browser, "jobs")] == ["job 1"]

    for path, request, status in (
        ("/job?id=99", {}, 404),
        ("/job?id=%3Cb%3E%FF", {}, 404),
        ("/job?id=1&class=none", {}, 400),
        ("/?before=x", {}, 400),
        ("/job?id=1", {"method": "DELETE"}, 404),
        ("/", {"headers": {"Host": "rebound.invalid"}}, 403),
    ):
        with pytest.raises(urllib.error.HTTPError) as refused:
            cluster.open(path, **request)
        assert refused.value.status == status, path
        assert "html" not in refused.value.headers.get("Content-Type", "")
    assert "cancelled" in cluster.get("/job?id=1")
