"""The walls of the sandbox, as a bubblewrap command line."""

import os
from collections.abc import Sequence
from pathlib import Path

from remit.agents.sandbox.port import Limits, SandboxUnavailable

WORKSPACE = "/workspace"
_NOBODY = 65534

# Programs and libraries. Not all of /usr, since images keep applications under /usr/src.
_SYSTEM = [
    *(
        Path(base, name)
        for base in ("/usr", "/usr/local", "/")
        for name in ("bin", "sbin", "lib", "lib64", "libexec", "include", "share")
    ),
    Path("/etc/alternatives"),
    Path("/etc/ld.so.cache"),
]
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": WORKSPACE,
    "TMPDIR": WORKSPACE,
    "LANG": "C.UTF-8",
}


def stand_in_user() -> int | None:
    """The user and group that commands run as, if not ours. The kernel caps no process of root."""
    return _NOBODY if os.geteuid() == 0 else None


def require_hidden(private: Path) -> None:
    for shown in _SYSTEM:
        if private.resolve().is_relative_to(shown.resolve()):
            raise SandboxUnavailable(
                f"{private} is inside {shown}, which every sandbox can read. Move it elsewhere."
            )


def bubblewrap_arguments(
    folder: Path, limits: Limits, command: Sequence[str], readable: Sequence[Path] = ()
) -> list[str]:
    # Each by name: --unshare-all carries on without a user namespace if it cannot have one.
    arguments = [f"--unshare-{kind}" for kind in ("user", "pid", "net", "ipc", "uts", "cgroup")]
    arguments += ["--disable-userns", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    arguments += ["--hostname", "sandbox"]
    for name, value in _ENVIRONMENT.items():
        arguments += ["--setenv", name, value]
    for path in map(str, [*_SYSTEM, *readable]):
        arguments += ["--ro-bind-try", path, path]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    arguments += ["--bind", str(folder), WORKSPACE, "--chdir", WORKSPACE]
    for path in ("/proc", "/dev", "/"):
        arguments += ["--remount-ro", path]
    return [
        *arguments,
        "--",
        # Set inside the user namespace, where the kernel counts this sandbox's processes alone.
        "prlimit",
        f"--nproc={limits.processes + 1}",  # one is bubblewrap's own
        f"--as={limits.memory_bytes}",
        f"--fsize={limits.file_bytes}",
        "--core=0",
        "--",
        *command,
    ]
