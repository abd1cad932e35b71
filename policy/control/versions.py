"""Every version of every tool that has been in force. Open operations need the old ones."""

from collections.abc import Iterable, Iterator, Mapping

from remit.policy.contracts.contract import Contract
from remit.schemas.control import ToolSpec


class Versions(Mapping[str, Contract]):
    """Most are never asked for again, so one is compiled only when it is."""

    def __init__(self, specs: Iterable[ToolSpec] = (), compiled: Iterable[Contract] = ()) -> None:
        self._compiled = {tool.spec.version: tool for tool in compiled}
        self._specs = {spec.version: spec for spec in specs}
        self._specs |= {version: tool.spec for version, tool in self._compiled.items()}

    @property
    def specs(self) -> Iterable[ToolSpec]:
        return self._specs.values()

    def __getitem__(self, version: str) -> Contract:
        if version not in self._compiled:
            self._compiled[version] = Contract(self._specs[version])
        return self._compiled[version]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)
