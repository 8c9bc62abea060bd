"""A step that does whatever a test tells it to, in a real worker."""

from gatekeeper.execution.step import Step


class Do(Step[int]):
    code: str

    def run(self) -> int:
        exec(f"import errno, os, tempfile, time\n{self.code}")
        return 1
