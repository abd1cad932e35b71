"""What the local servers share: a folder of their own, and a start that is all or nothing."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from remit.infra.folder import FolderLock


class LocalServer(ABC):
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder).resolve()
        self._lock = FolderLock(self.folder)

    def start(self) -> None:
        """Fetch the program if need be, start it, and wait until it serves."""
        self._lock.acquire()
        try:
            self._launch()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Stop cleanly, keeping the data. Does nothing to a server that is not running."""
        try:
            self._shut_down()
        finally:
            self.kill()

    def kill(self) -> None:
        """Stop as a crash would."""
        self._kill()
        self._lock.release()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def _launch(self) -> None: ...

    @abstractmethod
    def _shut_down(self) -> None: ...

    @abstractmethod
    def _kill(self) -> None: ...
