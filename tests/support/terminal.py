"""A command on a real terminal, where Ctrl-C and hanging up work as they do for a user."""

import os
import re
import select
import termios

from tests.support.waiting import until

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, rota, *args, size=(24, 100)):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, size)
        self.raw = b""
        self.process = rota.popen(
            *args,
            env={"TERM": "xterm", "COLUMNS": "", "LINES": ""},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            terminal=True,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()

    @property
    def text(self):
        """All that has been written so far, without colours and cursor movements."""
        while select.select([self._master], [], [], 0)[0]:
            try:
                self.raw += os.read(self._master, 2**16)
            except OSError:  # The command has gone.
                break
        return _ESCAPE.sub("", self.raw.decode(errors="replace")).replace("\r\n", "\n")

    def expect(self, text):
        until(lambda: text in self.text, f"{text!r} on the terminal")

    def interrupt(self):
        os.write(self._master, b"\x03")

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def exit_status(self):
        until(lambda: self.text is not None and self.process.poll() is not None, "the command")
        return self.process.returncode
