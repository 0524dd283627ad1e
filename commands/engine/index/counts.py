"""Counts by key. A key is removed when its count falls to zero, so memory does not grow."""


class Counts(dict[str, int]):
    def __missing__(self, key: str) -> int:
        return 0

    def change(self, key: str, by: int) -> None:
        if count := self.get(key, 0) + by:
            self[key] = count
        else:
            self.pop(key, None)
