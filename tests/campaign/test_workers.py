"""Several workers: in processes of ours, and on a real Dask cluster on the loopback interface."""

import json
import shutil
import signal
from pathlib import Path

import psutil
from support import build_text, fuzz, kinds, muzz, report, run

NEEDS_SETTINGS = """
#include <assert.h>
#include <stdio.h>
int main(int count, char **words) {
  FILE *near = fopen(words[1], "r"), *far = fopen(words[2] + 6, "r");
  assert(!near || !far || fgetc(near) != 'n' || fgetc(far) != 'f');
}
"""


def runs_of(out):
    return report(out)["runs"] if (out / "muzz.json").exists() else 0


def test_workers_share_a_budget_a_queue_and_findings(buggy, tmp_path, queue):
    result = fuzz(buggy, tmp_path, "-j", 3, runs=30_001, status=1)
    assert result["runs"] == 30_001
    assert kinds(result) == ["crash", "deadlock"]
    assert [int(name[3:9]) for name in queue(tmp_path)] == list(range(result["corpus"]))
    assert len(set(queue(tmp_path).values())) == result["corpus"]


def test_a_dead_worker_is_replaced(clean, tmp_path, background):
    campaign = background("muzz", "fuzz", "-o", tmp_path, "-j", 2, "--", clean)
    campaign.wait_for(lambda: runs_of(tmp_path))
    victims = campaign.workers()
    assert len(victims) == 2
    orphans = [each for victim in victims for each in victim.children(recursive=True)]
    for victim in victims:
        victim.kill()
    campaign.wait_for(lambda: campaign.output.count("was lost (signal 9)") == 2)
    before = runs_of(tmp_path)
    campaign.wait_for(lambda: runs_of(tmp_path) > before and len(campaign.workers()) == 2)
    assert campaign.stop(signal.SIGINT) == 0
    campaign.check_nothing_left(orphans)


class Dask:
    """Its workers see no clang, no cache, and none of the programs or their sources."""

    def __init__(self, background, folder, protocol="tcp", env=None):
        self._background, self._env = background, env or {}
        self._local = ["--host", "127.0.0.1", "--protocol", protocol, "--no-dashboard"]
        self._local += ["--dashboard-address", "127.0.0.1:0"]
        file = folder / "scheduler.json"
        options = ["--port", 0, "--scheduler-file", file, *self._local]
        self.scheduler = background("dask", "scheduler", *options, env=self._env)
        self.scheduler.wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *hidden):
        command = [shutil.which("dask"), "worker", self.address, "--nthreads", 1, "--no-nanny"]
        hidden = [*hidden, Path(__file__).parent, *Path("/usr/lib").glob("llvm-*")]
        if run("unshare", "-rm", "true", status=None).returncode == 0:
            script = (
                'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"'
            )
            command = ["unshare", "-rm", "sh", "-ec", script, "sh", *hidden, "--", *command]
        env = self._env | {"MUZZ_CLANG": "no-clang", "MUZZ_CACHE": "/nonexistent"}
        return self._background(*command, *self._local, env=env)


def test_a_cluster_takes_workers_that_join_and_leave(buggy, tmp_path, background):
    out, dask = tmp_path / "out", Dask(background, tmp_path)
    campaign = background("muzz", "fuzz", "-o", out, "--cluster", dask.address, "--", buggy)
    campaign.wait_for(lambda: "no workers" in campaign.output)
    first = dask.add_worker(buggy.parent)
    campaign.wait_for(lambda: campaign.output.count("Found ") == 2)

    second = dask.add_worker(buggy.parent)
    for process in [psutil.Process(campaign.process.pid), *first.descendants()]:
        if process.is_running() and process.name().startswith(("muzz", "python")):
            assert psutil.CONN_LISTEN not in [each.status for each in process.net_connections()]
    first.stop(signal.SIGKILL)
    campaign.wait_for(lambda: "was lost" in campaign.output and second.workers())
    before = runs_of(out)
    campaign.wait_for(lambda: runs_of(out) > before)

    remote = second.descendants()
    campaign.stop(signal.SIGKILL)
    second.check_nothing_left(remote)
    found, local = report(out)["findings"], fuzz(buggy, tmp_path / "local", runs=5000)["findings"]
    assert {(f["id"], f["file"], f["line"]) for f in found} == {
        (f["id"], f["file"], f["line"]) for f in local
    }
    muzz("replay", found[0]["path"], status=1)


def test_a_cluster_with_tls_is_sent_the_files_that_arguments_name(clean, tmp_path, background):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=muzz-test".split()  # noqa: SIM905
    run("openssl", *request, "-keyout", key, "-out", certificate)
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = str(key)
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(certificate)
    work = tmp_path / "work"
    work.mkdir()
    (work / "near").write_text("n")
    (work / "far").write_text("f")
    program, out = build_text(NEEDS_SETTINGS), tmp_path / "out"
    dask = Dask(background, tmp_path, "tls", tls)
    dask.add_worker(work)

    refused = muzz("fuzz", "-o", out, "--cluster", dask.address, "--", program, status=2)
    assert "distributed.comm.tls" in refused.stderr
    arguments = ["near", f"--far={work}/far"]
    options = ["--cluster", dask.address, "--stop-on-finding"]
    result = fuzz(program, out, *options, arguments=arguments, runs=100, env=tls, cwd=work)
    assert kinds(result) == ["crash"]
    muzz("replay", result["findings"][0]["path"], status=1)

    campaign = background("muzz", "fuzz", "-o", tmp_path / "on", *options[:2], "--", clean, env=tls)
    campaign.wait_for(lambda: runs_of(tmp_path / "on"))
    dask.scheduler.process.kill()
    assert campaign.process.wait(90) == 2
    assert "scheduler is gone" in campaign.output
    campaign.check_nothing_left([])
