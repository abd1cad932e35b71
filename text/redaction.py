"""Taking credentials out of text before it is logged.

The patterns are those of detect-secrets. Only its regular expressions are used, never its
verification, which would send what it finds over the network.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

from remit.schemas.hashing import Json
from remit.schemas.keys import KEY_ID

SECRET_FIELD = "Secret Field"

# Left out: entropy, IP addresses and Artifactory, which take order numbers and hashes for secrets.
_DETECTORS = (
    "aws.AWSKeyDetector",
    "azure_storage_key.AzureStorageKeyDetector",
    "discord.DiscordBotTokenDetector",
    "github_token.GitHubTokenDetector",
    "gitlab_token.GitLabTokenDetector",
    "jwt.JwtTokenDetector",
    "mailchimp.MailchimpDetector",
    "npm.NpmDetector",
    "openai.OpenAIDetector",
    "pypi_token.PypiTokenDetector",
    "sendgrid.SendGridDetector",
    "slack.SlackDetector",
    "square_oauth.SquareOAuthDetector",
    "stripe.StripeDetector",
    "telegram_token.TelegramBotTokenDetector",
)
# Some patterns take quadratic time, so each sees only a window of the text.
_WINDOW_CHARS, _OVERLAP_CHARS = 3072, 1024
# A pattern finds where a credential starts. These find where it ends.
_TOKEN = re.compile(r"(?:[.+/=]*[\w-])*+=*", re.ASCII)
_KEY_BLOCK = re.compile(r".*?END [A-Z0-9 ]{1,40}|.*", re.DOTALL)
_NOTHING = re.compile("")


class _Pattern(NamedTuple):
    kind: str
    start: re.Pattern[str]
    group: int = 0
    rest: re.Pattern[str] = _TOKEN


def redact(
    value: Json, *, by_form: bool = True, by_name: bool = True, known: Iterable[str] = ()
) -> tuple[Json, tuple[str, ...]]:
    """Text or any JSON value, less its credentials, and the kinds that were taken out.

    `by_form` takes what looks like a credential.
    `by_name` takes whatever is called a password or a key, as in `password="…"`.
    `known` are secrets to take out wherever they stand.
    """
    patterns = [*(_by_form() if by_form else ()), *(_by_name() if by_name else ())]
    secrets, kinds = sorted(filter(None, known), key=len, reverse=True), set()

    def clean(item: Json, name: str = "") -> Json:
        if isinstance(item, dict):
            return {key: clean(member, key) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [clean(member) for member in item]
        if not (isinstance(item, str) and item):
            return item
        if by_name and _secret_name().search(name):
            kinds.add(SECRET_FIELD)
            return _mark(SECRET_FIELD)
        for secret in (secret for secret in secrets if secret in item):
            kinds.add(SECRET_FIELD)
            item = item.replace(secret, _mark(SECRET_FIELD))
        pieces: list[str] = []
        done = 0
        for start, end, kind in sorted(_spans(item, patterns)):
            if start >= done:
                kinds.add(kind)
                pieces += (item[done:start], _mark(kind))
            done = max(done, end)
        return "".join((*pieces, item[done:]))

    return clean(value), tuple(sorted(kinds))


def _mark(kind: str) -> str:
    return f"[redacted: {kind}]"


def _spans(text: str, patterns: list[_Pattern]) -> Iterator[tuple[int, int, str]]:
    for kind, pattern, group, rest in patterns:
        at = 0
        while at < len(text):
            if found := pattern.search(text, at, at + _WINDOW_CHARS):
                at = rest.match(text, found.end(group)).end()  # type: ignore[union-attr]
                yield found.start(group), at, kind
            else:
                at += _WINDOW_CHARS - _OVERLAP_CHARS


def _from(detector: str, group: int = 0, rest: re.Pattern[str] = _TOKEN) -> list[_Pattern]:
    module, _, name = detector.partition(".")
    plugin = getattr(import_module(f"detect_secrets.plugins.{module}"), name)()
    return [_Pattern(plugin.secret_type, pattern, group, rest) for pattern in plugin.denylist]


@cache
def _by_form() -> list[_Pattern]:
    return [
        *(pattern for detector in _DETECTORS for pattern in _from(detector)),
        *_from("basic_auth.BasicAuthDetector", 1, _NOTHING),
        *_from("private_key.PrivateKeyDetector", 0, _KEY_BLOCK),
        _Pattern("Remit Key", re.compile(rf"{KEY_ID}:[0-9a-f]{{64}}")),
        _Pattern("Bearer Token", re.compile(r"Bearer ([\w.+/=-]{20})"), 1),
    ]


@cache
def _secret_name() -> re.Pattern[str]:
    from detect_secrets.plugins.keyword import DENYLIST

    return re.compile(f"(?:{'|'.join(DENYLIST)})$", re.IGNORECASE)


@cache
def _by_name() -> list[_Pattern]:
    """The detector's own patterns are for source code. This one is for JSON, URLs and reprs."""
    named = _secret_name().pattern.removesuffix("$")
    values = {
        r"""["']?\s?[:=]\s?"([^"])""": r'(?:[^"\\\n]|\\.)*+',
        r"""["']?\s?[:=]\s?'([^'])""": r"(?:[^'\\\n]|\\.)*+",
        r"""=([^\s&"'\[])""": r"[^\s&]*",
    }
    return [
        _Pattern("Secret Keyword", re.compile(named + start, re.IGNORECASE), 1, re.compile(rest))
        for start, rest in values.items()
    ]
