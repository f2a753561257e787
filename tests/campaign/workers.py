"""Running calls in other processes, where one that hangs or crashes costs only itself."""

import faulthandler
import multiprocessing
import threading
from contextlib import suppress

from . import calls
from .verdicts import Outcome, judge


def serve(pipe):
    """For each seed, sends the call's text before it starts, and its outcome afterwards."""
    faulthandler.enable()
    with suppress(EOFError, KeyboardInterrupt):  # the campaign is over
        while True:
            call = calls.draw(pipe.recv())
            pipe.send(call.text)
            pipe.send(judge(call))


class Worker(threading.local):
    """A process for each thread, which is replaced if it dies or has to be stopped."""

    process = None

    def run(self, seed, limit):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=serve, args=(theirs,), daemon=True)
            self.process.start()
            theirs.close()
        text = "drawing the call"
        try:
            self.pipe.send(seed)
            text = self.pipe.recv()
            if self.pipe.poll(limit):
                return text, self.pipe.recv()
            outcome = Outcome("slow", limit, "it was stopped, so its result is not checked")
        except (EOFError, ConnectionError):
            outcome = Outcome("wrong", 0.0, "the process died")
        self.process.kill()
        self.process.join()
        self.process = None
        return text, outcome
