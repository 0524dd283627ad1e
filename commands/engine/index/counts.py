"""Counts by key, which leave nothing behind at zero."""


class Counts(dict[str, int]):
    def __missing__(self, key: str) -> int:
        return 0

    def change(self, key: str, by: int) -> None:
        if count := self.get(key, 0) + by:
            self[key] = count
        else:
            del self[key]
