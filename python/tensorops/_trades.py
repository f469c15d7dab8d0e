"""What a plan may do to gain speed, at the price of the eager bits."""

from collections.abc import Iterable

from ._errors import Error, ErrorCode

# The bits of tops_trade.
_BITS = {"fold_batch_norm": 1, "winograd": 2, "bfloat16": 4, "int8": 8}


def checked_trades(trades: Iterable[str]) -> frozenset[str]:
    if isinstance(trades, str | bytes) or not isinstance(trades, Iterable):
        message = f"trades must be an iterable of names, such as ['winograd'], not {trades!r}"
        raise Error(message, ErrorCode.ARGUMENT)
    names = list(trades)
    for name in names:
        if not isinstance(name, str) or name not in _BITS:
            raise Error(f"unknown trade {name!r}; the trades are {', '.join(_BITS)}", ErrorCode.ARGUMENT)
    return frozenset(names)


def trade_bits(trades: frozenset[str]) -> int:
    return sum(_BITS[name] for name in trades)
