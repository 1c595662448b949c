"""Real processes that get a signal at a chosen moment, and real Dask clusters on loopback."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stormlens import cli
from stormlens.report import page
from stormlens.runtime import update
from tests.support.pictures import sketch

FILE_EVENTS = ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir")
ROOT = Path(__file__).parents[2]
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "stormlens.ingest.mrms", "stormlens.showcase"])


def signal_at(moment, folder, number, counter=None, victim=None):
    """From now on, count what this process does to files in the folder."""
    count = itertools.count(1)

    def hook(event, arguments):
        if event in FILE_EVENTS and str(arguments[0]).startswith(folder):
            now = next(count)
            if counter is not None:
                counter.value = now
            if now == moment:
                os.kill(victim or os.getpid(), number)

    sys.addaudithook(hook)


def _command(arguments, folder, moment, number, counter, environment):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
    update.COMMIT_SECONDS, page._draw = 0, sketch
    signal_at(moment, folder, number, counter)
    sys.argv[1:] = arguments
    cli.main()


def start_command(arguments, folder, moment=None, number=None):
    """The process, and its count of moments so far. It commits after every task."""
    counter, arguments = _forks.RawValue("i"), list(map(str, arguments))
    process = _forks.Process(
        target=_command, args=(arguments, str(folder), moment, number, counter, dict(os.environ))
    )
    process.start()
    return process, counter


def run_command(arguments, folder, moment=None, number=None):
    """The exit code, and how many moments there were."""
    process, counter = start_command(arguments, folder, moment, number)
    process.join(120)
    process.kill()
    return process.exitcode, counter.value


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class DaskCluster:
    def __init__(self, folder, stack):
        self.file, self._stack = Path(folder) / "scheduler.json", stack
        self.scheduler = self._start("scheduler", "--port", "0")
        wait_until(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.workers = []

    def add_worker(self, preload="", threads=1):
        options = ["--nthreads", str(threads), "--no-nanny", "--memory-limit", "0"]
        self.workers.append(
            self._start("worker", *options, *["--preload", preload] * bool(preload))
        )
        return self.workers[-1]

    def wait_for(self, workers):
        from distributed import Client

        with Client(scheduler_file=str(self.file), set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)

    def _start(self, kind, *options):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "dask",
                kind,
                "--scheduler-file",
                self.file,
                *loopback,
                *options,
            ],
            cwd=ROOT,
            env=os.environ | {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"},
            stderr=subprocess.DEVNULL,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@contextmanager
def dask_cluster(folder, workers=0, threads=1):
    with ExitStack() as stack:
        cluster = DaskCluster(folder, stack)
        for _ in range(workers):
            cluster.add_worker(threads=threads)
        if workers:
            cluster.wait_for(workers)
        yield cluster
