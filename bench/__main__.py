"""Every command through every interface, beside a script that does its work, or beside its floor.

Usage: python -m bench [PART...] [--rounds 1] [--work DIR]
"""

import json
import logging
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from signal import SIGCONT, SIGSTOP
from unittest.mock import patch

import click

import stormlens
from bench import peer
from bench.cases import Cases
from bench.timing import in_turns, python, run_parts, seconds
from stormlens.cli.commands import root
from tests.support.processes import dask_cluster
from tests.support.real import DATA

PARTS = ("start", "abi", "detect", "radar", "models", "stores", "concepts", "seca")
PEER_OF = {"Python": "warm", "cluster": "warm", "command": "cold", "job file": "cold"}
OUTPUTS = {"ot train": "out.json", "ot edit": "out.json", "ot catalog": "out.parquet"}
HEADING = (
    "Seconds, and times as fast as the script. In Python and on a cluster both sides are warm;\n"
    "otherwise both are new processes. ! marks less than 2x a script, or 0.5x a floor.\n"
    f"{'command':<19}{'input':<25}{''.join(f'{name:>16}' for name in PEER_OF)}  beside"
)
running = ExitStack()


class Table:
    def __init__(self, work, rounds):
        self._work, self._rounds, self._cases = work, rounds, Cases(work)
        self._cluster = running.enter_context(dask_cluster(work, os.cpu_count()))
        self._tell_cluster(SIGSTOP)
        spawn = multiprocessing.get_context("spawn")
        self._pool = running.enter_context(ProcessPoolExecutor(None, spawn, peer.one_thread))

    def __getattr__(self, part):
        return lambda: map(self._row, getattr(self._cases, part)())

    def start(self):
        took = in_turns({"help": lambda _: python("-m", "stormlens", "--help")}, 3 * self._rounds)
        yield f"{'--help':<76}{took['help']:>8.2f}{' !' * (took['help'] > 0.3)}"
        detect = (
            "-m",
            "stormlens",
            "ot",
            "detect",
            DATA / "abi/supercells",
            "-o",
            self._work / "1st",
        )
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(self._work / "kernels")):
            compiling = seconds(partial(python, *detect))
        yield f"{'ot detect':<19}{'1 scene, first run ever':<57}{compiling:>8.2f}"

    def _row(self, case):
        name = case.command.removesuffix(" --model")
        command, output = _command(name), self._work / "scratch" / OUTPUTS.get(name, "out")
        takes = {parameter.name for parameter in command.params}
        arguments = _as_text(
            case.arguments | {"output": output} if "output" in takes else case.arguments
        )
        function = getattr(
            stormlens, "texture_store" if name == "texture" else name.replace(" ", "_")
        )
        job, call = self._work / "job.toml", self._work / "call.pickle"
        lines = (f"{key} = {json.dumps(value)}" for key, value in arguments.items())
        job.write_text("\n".join([f'[[steps]]\ncommand = "{name}"', *lines]))
        sides = {
            "Python": lambda _: function(**arguments),
            "command": lambda _: python(
                "-m", "stormlens", *name.split(), *_words(command, arguments)
            ),
            "job file": lambda _: python("-m", "stormlens", "run", job),
        }
        if "scheduler" in takes:
            sides["cluster"] = lambda _: self._on_cluster(partial(function, **arguments))
        if case.script:
            script = partial(case.script, output=output)
            call.write_bytes(pickle.dumps(script))
            sides["warm"] = lambda _: script(lambda *work: list(self._pool.map(*work)))
            sides["cold"] = lambda _: python("-m", "bench.scripts", call)

        def tidy():
            shutil.rmtree(output.parent, ignore_errors=True)
            output.parent.mkdir()
            if case.copy_of:
                shutil.copytree(case.copy_of, output, copy_function=os.link)

        took = in_turns(sides, self._rounds, tidy, cold=("command", "job file", "cold"))
        warm = {name: sides[name] for name in ("Python", "cluster", "warm") if name in sides}
        if max(took[name] for name in warm) < 1:  # such calls vary most
            took |= in_turns(warm, 5 * self._rounds, tidy, cold=warm)
        cells = "".join(
            _cell(took.get(own), took.get(its), case.least) for own, its in PEER_OF.items()
        )
        return f"{case.command:<19}{case.input:<25}{cells}  {case.against * bool(case.script)}"

    def _on_cluster(self, function):
        self._tell_cluster(SIGCONT)
        function(scheduler=str(self._cluster.file))
        self._tell_cluster(SIGSTOP)

    def _tell_cluster(self, signal):
        """Idle, its processes would still take time from the other sides."""
        for process in (self._cluster.scheduler, *self._cluster.workers):
            process.send_signal(signal)


def _command(name):
    command = root
    for word in name.split():
        command = command.commands[word]
    return command


def _as_text(arguments):
    return json.loads(json.dumps(arguments, default=str))


def _words(command, arguments):
    for parameter in command.params:
        if (value := arguments.get(parameter.name)) is not None:
            if isinstance(parameter, click.Option):
                yield parameter.opts[-1]
            yield from value if isinstance(value, list) else [value]


def _cell(ours, theirs, least):
    if not ours or not theirs:
        return f"{ours:>8.2f}{'':8}" if ours else " " * 16
    return f"{ours:>8.2f}{theirs / ours:>6.1f}x{'!' if theirs < least * ours else ' '}"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    os.environ["DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL"] = "1 day"  # they are stopped for long
    with running:
        run_parts(Table, PARTS, __doc__, 5, HEADING, rounds=1)
