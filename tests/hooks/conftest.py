import asyncio
import textwrap

import pytest

from rota.hooks.host import HookHost


class Site:
    """Hook files and a real host for them, driven from a test that is not itself async."""

    def __init__(self, folder, runner):
        self.folder = folder
        self.run = runner.run
        self.host = None

    def write(self, code, name="hook.py"):
        path = self.folder / name
        path.write_text(textwrap.dedent(code).lstrip("\n"))
        return path

    def start(self, *hooks, timeout_s=60):
        """Each hook is a path, or code for hook.py, hook2.py and so on."""
        self.close()
        files = [
            self.write(hook, f"hook{at if at > 1 else ''}.py") if isinstance(hook, str) else hook
            for at, hook in enumerate(hooks, 1)
        ]
        self.host = HookHost([str(file) for file in files], timeout_s)
        return self.run(self.host.start())

    def ask(self, question):
        return self.run(self.host.ask(question))

    def close(self):
        if self.host:
            self.run(self.host.close())


@pytest.fixture
def site(tmp_path):
    with asyncio.Runner() as runner:
        site = Site(tmp_path, runner)
        yield site
        site.close()
