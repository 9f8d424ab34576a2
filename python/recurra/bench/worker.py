"""A process that imports a library once, and runs each job in a fresh fork of itself.

The fork exits with its job. So no thread pool spins while another library is timed, no case
inherits the heap or the caches of the one before, and a crash costs one measurement.
"""

import importlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

Result = TypeVar("Result")


class JobError(Exception):
    """A job raised an exception, or its process died."""


def summarize_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


class Worker:
    def __init__(self, module: str, forks: bool = True) -> None:
        """Without `forks`, jobs share one process: a GPU takes seconds to set up in each."""
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(module, forks, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self._import_error: JobError | None = None

    def wait_until_ready(self) -> None:
        """Call once before any job. If the import failed, each job will say so."""
        try:
            self._receive()
        except JobError as error:
            self._import_error = error

    def call(self, job: Callable[..., Result], *arguments: Any) -> Result:
        if self._import_error:
            raise self._import_error
        self._connection.send((job, arguments))
        result: Result = self._receive()
        return result

    def close(self) -> None:
        self._process.terminate()
        self._process.join()
        self._connection.close()

    def _receive(self) -> Any:
        try:
            reply = self._connection.recv()
        except EOFError:
            raise JobError("the worker process died") from None
        if isinstance(reply, JobError):
            raise reply
        return reply


def _serve(module: str, forks: bool, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        importlib.import_module(module)
        if forks and "recurra._core" in sys.modules:
            raise ImportError("the engine was loaded before the fork, so it would use no pool")
    except Exception as error:
        connection.send(JobError(summarize_error(error)))
        return
    connection.send(None)
    while True:
        try:
            job, arguments = connection.recv()
        except EOFError:
            return
        connection.send((_run_in_fork if forks else _run)(job, arguments))


def _run(job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return job(*arguments)
    except Exception as error:
        return JobError(summarize_error(error))


def _run_in_fork(job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Returns once the fork has exited, so that its teardown overlaps no other timing."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = os.fork()
    if child == 0:
        try:
            sender.send(_run(job, arguments))
        finally:
            os._exit(0)
    sender.close()
    try:
        with receiver:
            reply = receiver.recv()
    except EOFError:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return JobError(f"crashed: {signal.strsignal(-code) if code < 0 else f'status {code}'}")
    os.waitpid(child, 0)
    return reply
