"""Starting a local server inside the sandbox, where it has no network and one folder to write."""

import shutil
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt

from remit.agents.sandbox.confinement import bubblewrap_arguments, require_hidden, stand_in_user
from remit.agents.sandbox.port import Limits, SandboxUnavailable
from remit.schemas.errors import RemitError


class Sandbox(BaseModel):
    """A server's `sandbox` field. Paths start from the folder of the servers file."""

    model_config = ConfigDict(extra="forbid")

    workspace: str
    read: list[str] = []
    memory_bytes: PositiveInt = 4 * 2**30  # of address space, which Node.js reserves freely
    processes: PositiveInt = Limits.processes
    file_bytes: PositiveInt = Limits.file_bytes

    def around(self, command: list[str], private: list[Path], where: str) -> list[str]:
        """The command, confined. `private` is the servers file, then what else it must not see."""
        folder = private[0].parent
        workspace, *readable = shown = [
            (folder / Path(it).expanduser()).resolve() for it in (self.workspace, *self.read)
        ]
        for path in shown:
            if not path.exists():
                raise RemitError(f"{where}: its sandbox names {path}, which does not exist.")
            if seen := next((it for it in private if it.resolve().is_relative_to(path)), None):
                raise RemitError(f"{where}: its sandbox would show {seen}. Name a smaller folder.")
        try:
            require_hidden(folder)
        except SandboxUnavailable as error:
            raise RemitError(f"{where}: {error}") from None
        if (program := shutil.which("bwrap")) is None:
            raise RemitError(f"{where}: its sandbox needs bwrap. Install bubblewrap.")
        limits = Limits(
            memory_bytes=self.memory_bytes, processes=self.processes, file_bytes=self.file_bytes
        )
        confined = [program, *bubblewrap_arguments(workspace, limits, command, readable)]
        if (user := stand_in_user()) is None:
            return confined
        return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *confined]
