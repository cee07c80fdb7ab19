"""Which earlier tokens a model sees when it reads a token of a long text."""

from dataclasses import dataclass

ACTIVATION_CONTEXT = 96
# A bidirectional model that must not see later words reads a window for each word.
LEFT_ONLY_CONTEXT = 24
# Models claim up to a million tokens. Beyond this many, one window no longer fits an ordinary machine.
LONGEST_DEFAULT_CONTEXT = 8192
_SHORT = 128


@dataclass(frozen=True)
class Windows:
    """Overlapping windows of `capacity` text tokens, one every `stride` tokens.

    Each token is read in the first window that holds it, so its context never depends on what follows.
    """

    capacity: int
    stride: int

    @classmethod
    def of(cls, context: int, has_bos: bool = True) -> "Windows":
        """The windows of `context` tokens, BOS included. Short ones overlap by a third, long ones by half."""
        capacity = context - has_bos
        stride = 2 * context // 3 if context <= _SHORT else context // 2
        return cls(capacity, max(1, min(stride, capacity - 1)))

    def start(self, position: int) -> int:
        """Where the window in which the token at `position` is read begins."""
        return max(0, (position - self.capacity) // self.stride + 1) * self.stride

    def cover(self, n_tokens: int) -> list[tuple[int, int, int]]:
        """(start, first, stop) of each window: it holds tokens start:stop and answers for first:stop."""
        windows, first = [], 0
        while first < n_tokens:
            start = self.start(first)
            stop = min(start + self.capacity, n_tokens)
            windows.append((start, first, stop))
            first = stop
        return windows
