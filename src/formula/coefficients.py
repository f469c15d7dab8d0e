"""Writes coefficients.h, the constants and polynomials of the formulas. It needs mpmath.

    python coefficients.py            rewrites the header
    python coefficients.py --check    fails if the header is not exactly what would be written

The output is the same on every machine: mpmath computes in integers, and no formatter is involved.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is within a small factor of the
minimax one. Coefficients are rounded one at a time, from the lowest, and the rest are fitted again.
"""

import argparse
import difflib
import struct
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

mp.mp.dps = 120
HEADER = Path(__file__).with_suffix(".h")
COLUMNS = 110
NODES = 160
DIGITS = {32: 24, 64: 53}
Function = Callable[[Any], Any]


@dataclass(frozen=True)
class Polynomial:
    name: str
    doc: str
    function: Function
    weight: Function  # turns the polynomial's error into the relative error of what it serves
    fits: dict[int, tuple[int, float, float]]  # by width: how many terms, and from where to where
    centre: float = 0  # of the float64 one, where powers of x itself would cancel
    paired: bool = False  # whether the float32 one has the accuracy to spare for paired_horner


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(x: Any) -> Any:
    return mp.erfc(x) * mp.exp(x * x)


def tail_polynomial(
    name: str, doc: str, function: Function, fits: dict[int, tuple[int, float]], paired: bool = False
) -> Polynomial:
    """function(x) = 1 + u P(u), where u = x / (2 + x)."""
    return Polynomial(
        name,
        doc,
        lambda u: (function(2 * u / (1 - u)) - 1) / u,
        lambda u: u / function(2 * u / (1 - u)),
        {width: (terms, 0, end / (2 + end)) for width, (terms, end) in fits.items()},
        0.375,
        paired,
    )


POLYNOMIALS = [
    Polynomial(
        "exp_series",
        "exp(x) = 1 + x + x^2 P(x), for |x| <= ln(2) / 2",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        {32: (5, -0.3467, 0.3467), 64: (10, -0.3467, 0.3467)},
    ),
    Polynomial(
        "atanh_series",
        "2 atanh(x) = 2 x + 2 x^3 / 3 + x^5 P(x^2), for |x| <= 3 - sqrt(8)",
        of_root(lambda x: (2 * mp.atanh(x) - 2 * x - 2 * x**3 / 3) / x**5),
        lambda z: z * z / 2,
        {32: (3, 0, 0.02944), 64: (7, 0, 0.02944)},
    ),
    Polynomial(
        "sin_series",
        "sin(x) = x + x^3 P(x^2), for |x| <= 0.8",
        of_root(lambda x: (mp.sin(x) - x) / x**3),
        of_root(lambda x: x**3 / mp.sin(x)),
        {32: (3, 0, 0.64), 64: (6, 0, 0.64)},
    ),
    Polynomial(
        "cos_series",
        "cos(x) = 1 + x^2 P(x^2), likewise",
        of_root(lambda x: (mp.cos(x) - 1) / x**2),
        of_root(lambda x: x**2 / mp.cos(x)),
        {32: (4, 0, 0.64), 64: (7, 0, 0.64)},
    ),
    Polynomial(
        "sinh_series",
        "sinh(x) = x + x^3 P(x^2), for |x| <= 1",
        of_root(lambda x: (mp.sinh(x) - x) / x**3),
        of_root(lambda x: x**3 / mp.sinh(x)),
        {32: (4, 0, 1), 64: (7, 0, 1)},
    ),
    Polynomial(
        "asin_series",
        "asin(x) = x + x^3 P(x^2), for |x| <= 1/2",
        of_root(lambda x: (mp.asin(x) - x) / x**3),
        of_root(lambda x: x**3 / mp.asin(x)),
        {32: (5, 0, 0.25), 64: (12, 0, 0.25)},
    ),
    Polynomial(
        "atan_series",
        "atan(x) = x + x^3 P(x^2), for |x| <= 1",
        of_root(lambda x: (mp.atan(x) - x) / x**3),
        of_root(lambda x: x**3 / mp.atan(x)),
        {32: (9, 0, 1), 64: (20, 0, 1)},
    ),
    Polynomial(
        "erf_series",
        "erf(x) = 1 - exp(-x - x P(x)), from 0 to where that rounds to 1",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        {32: (9, 0, 4), 64: (24, 0, 6)},
    ),
    tail_polynomial(
        "erfc_series",
        "erfc(x) = exp(-x^2) (1 + u P(u)) / (1 + 2 x), where u = x / (2 + x), from 0 to where that is 0",
        lambda x: scaled_erfc(x) * (1 + 2 * x),
        {32: (10, 10.1), 64: (26, 27.3)},
    ),
    tail_polynomial(
        "normal_series",
        "The normal distribution's mass above x is exp(-x^2 / 2) (1 + u P(u)) / (2 + x), likewise",
        lambda x: scaled_erfc(x / mp.sqrt(2)) * (1 + x / 2),
        {32: (11, 14.5), 64: (28, 38.7)},
        paired=True,
    ),
]

SELU_SCALE = mp.mpf("1.0507009873554804934193349852946")
SELU_ALPHA = mp.mpf("1.6732632423543772848170429916717")

# Each with how many floats it is the sum of.
CONSTANTS = {
    "ln_2": (mp.ln2, 2),
    "log2_e": (1 / mp.ln2, 2),
    "log10_2": (mp.log10(2), 2),
    "log10_e": (1 / mp.ln10, 1),
    "two_thirds": (mp.mpf(2) / 3, 2),
    "half_pi": (mp.pi / 2, 3),
    "two_over_pi": (2 / mp.pi, 1),
    "two_over_root_pi": (2 / mp.sqrt(mp.pi), 1),
    "normal_peak": (1 / mp.sqrt(2 * mp.pi), 1),
    "gelu_linear": (mp.sqrt(8 / mp.pi), 2),
    "gelu_cubic": (mp.sqrt(8 / mp.pi) * mp.mpf("0.044715"), 2),
    "selu_scale": (SELU_SCALE, 1),
    "selu_depth": (SELU_SCALE * SELU_ALPHA, 1),
}


def rounded(value: Any, digits: int) -> Any:
    with mp.workprec(digits):
        return +value


def literal(value: Any, width: int) -> str:
    if width == 32:
        return f"{float(value):#.9g}f"
    return f"uint64_t({struct.unpack('<Q', struct.pack('<d', float(value)))[0]:#018x})"


def fit(polynomial: Polynomial, width: int) -> tuple[list[Any], Any]:
    """The coefficients, lowest first, and the greatest weighted error."""
    terms, low, high = polynomial.fits[width]
    nodes = [low + (high - low) * mp.sin(mp.pi * (n + 0.5) / (2 * NODES)) ** 2 for n in range(NODES)]
    weights = [polynomial.weight(x) for x in nodes]
    centre = polynomial.centre if width == 64 else 0
    columns = [[w * (x - centre) ** k for x, w in zip(nodes, weights, strict=True)] for k in range(terms)]
    errors = [w * polynomial.function(x) for x, w in zip(nodes, weights, strict=True)]
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    found = []
    for k in range(terms):
        best = mp.lu_solve(gram[k:, k:], [mp.fdot(column, errors) for column in columns[k:]])
        found.append(rounded(best[0], DIGITS[width]))
        errors = [error - found[-1] * each for error, each in zip(errors, columns[k], strict=True)]
    return found, max(map(abs, errors))


def statement(start: str, rest: str) -> list[str]:
    """The lines of `start + rest`, each of them aligned with the start of `rest`."""
    return textwrap.wrap(rest, COLUMNS, initial_indent=start, subsequent_indent=" " * len(start))


def polynomial_lines(polynomial: Polynomial) -> Iterator[str]:
    fits = {width: fit(polynomial, width) for width in DIGITS}
    errors = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for _, error in fits.values())
    yield from ("", f"// {polynomial.doc}.", f"// The relative errors are {errors}.")
    for width, (found, _) in fits.items():
        listed = ", ".join(literal(each, width) for each in found)
        shift = f" - {polynomial.centre}f" if width == 64 and polynomial.centre else ""
        method = "paired_horner" if width == 32 and polynomial.paired else "horner"
        yield f"template <class V> V {polynomial.name}(V x, Width<{width}>) {{"
        yield from statement(f"  return {method}(", f"x{shift}, {listed});")
        yield "}"


def constant_lines(name: str, value: Any, parts: int, spare: tuple[int, int] = (0, 0)) -> Iterator[str]:
    """The constant as a sum of `parts` floats. The first ends in `spare` zero bits, in each width."""
    rests = dict.fromkeys(DIGITS, +value)
    for part, suffix in enumerate(("", "_low", "_lowest")[:parts]):
        literals = []
        for (width, digits), zeros in zip(DIGITS.items(), spare, strict=True):
            piece = rounded(rests[width], digits - (zeros if part == 0 else 0))
            rests[width] -= piece
            literals.append(literal(piece, width))
        yield f"template <class V> V {name}{suffix}() {{ return by_width<V>({', '.join(literals)}); }}"


def header_lines() -> Iterator[str]:
    yield "// Constants and polynomials. Do not edit: coefficients.py writes this file. Needs basics.h."
    yield from ("#pragma once", "", "// clang-format off", "namespace tops {", "namespace formula {", "")
    for name, (value, parts) in CONSTANTS.items():
        yield from constant_lines(name, value, parts)
    yield "// Its product with any exponent is exact."
    yield from constant_lines("short_ln_2", mp.ln2, 2, spare=(9, 12))
    for polynomial in POLYNOMIALS:
        yield from polynomial_lines(polynomial)
    with mp.workprec(1400):
        words = [int(mp.floor(mp.ldexp(2 / mp.pi, 32 * n))) % 2**32 for n in range(-1, 39)]
    yield from ("", "// The bits of 2 / pi, from 64 places before its point.")
    yield "inline uint32_t two_over_pi_word(int32_t n) {"
    yield from statement("  const uint32_t words[] = {", ", ".join(f"{word:#010x}" for word in words) + "};")
    yield from ("  return words[n];", "}", "")
    yield from ("}  // namespace formula", "}  // namespace tops", "// clang-format on")


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Writes {HEADER.name}.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the header differs")
    check = parser.parse_args().check
    generated = "".join(f"{line}\n" for line in header_lines())
    if not check:
        HEADER.write_bytes(generated.encode())
        return
    found = HEADER.read_bytes().decode(errors="replace") if HEADER.exists() else ""
    if found != generated:
        old, new = (text.splitlines(keepends=True) for text in (found, generated))
        sys.stderr.writelines(difflib.unified_diff(old, new, HEADER.name, "generated", n=1))
        sys.exit(f"{HEADER} is not what its generator writes. To rewrite it, run: python {__file__}")


if __name__ == "__main__":
    main()
