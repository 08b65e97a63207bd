"""`{host}` in a command, which stands for each node's name."""

from collections.abc import Iterable


def with_host_name(words: Iterable[str], host: str) -> list[str]:
    return [word.replace("{host}", host) for word in words]
