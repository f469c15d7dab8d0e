"""Writes the constants and polynomials of the formulas. It needs mpmath.

    python coefficients.py            rewrites coefficients.h and special_coefficients.h
    python coefficients.py --check    fails if they are not exactly what would be written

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

DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)
TEMME_TERMS = 30


def of_log(function: Function) -> Function:
    return lambda u: function(mp.exp(u + 0.5))


def of_inverse_square(function: Function) -> Function:
    return lambda z: function(1 / mp.sqrt(z))


def relative_polynomial(
    name: str, doc: str, function: Function, terms: tuple[int, int], low: float, high: float
) -> Polynomial:
    """One whose own relative error is what matters."""
    fits = {width: (count, low, high) for width, count in zip(DIGITS, terms, strict=True)}
    return Polynomial(name, doc, function, lambda x: 1 / function(x), fits)


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


SPECIAL_POLYNOMIALS = [
    Polynomial(
        "log_factorial_series",
        "lgamma(1 + x) = x P(x), for x from 0 to 1/2",
        lambda x: mp.loggamma(1 + x) / x,
        lambda x: x / mp.loggamma(1 + x),
        {32: (8, 0, 0.5), 64: (17, 0, 0.5)},
    ),
    relative_polynomial(
        "log_gamma_series",
        "lgamma(x) = (x - 1) (x - 2) P(log(x) - 1/2), for x from 1/2 to 4",
        of_log(lambda x: mp.loggamma(x) / ((x - 1) * (x - 2))),
        (9, 20),
        -1.194,
        0.887,
    ),
    Polynomial(
        "stirling_series",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, for x from 4",
        of_inverse_square(lambda x: (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x),
        mp.sqrt,
        {32: (3, 0, 0.0625), 64: (9, 0, 0.0625)},
    ),
    Polynomial(
        "sin_pi_series",
        "sin(pi x) / pi = x + x^3 P(x^2), for |x| <= 1/2",
        of_root(lambda x: (mp.sinpi(x) / mp.pi - x) / x**3),
        of_root(lambda x: x**3 * mp.pi / mp.sinpi(x)),
        {32: (4, 0, 0.25), 64: (8, 0, 0.25)},
    ),
    Polynomial(
        "small_digamma_series",
        "digamma(x) = P(x) - 1 / x, for x from 0 to 1/2",
        lambda x: mp.digamma(1 + x),
        lambda x: 1 / mp.digamma(x),
        {32: (8, 0, 0.5), 64: (17, 0, 0.5)},
    ),
    relative_polynomial(
        "digamma_series",
        "digamma(x) = (x - its root) P(log(x) - 1/2), for x from 1/2 to 4",
        of_log(lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT)),
        (9, 20),
        -1.194,
        0.887,
    ),
    Polynomial(
        "large_digamma_series",
        "digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2, for x from 4",
        of_inverse_square(lambda x: (mp.digamma(x) - mp.log(x) + 0.5 / x) * x * x),
        lambda z: z,
        {32: (3, 0, 0.0625), 64: (9, 0, 0.0625)},
    ),
    Polynomial(
        "cot_pi_series",
        "pi cot(pi x) = 1 / x + x P(x^2), for |x| <= 1/2",
        of_root(lambda x: (mp.pi * mp.cot(mp.pi * x) - 1 / x) / x),
        lambda z: z,
        {32: (7, 0, 0.25), 64: (15, 0, 0.25)},
    ),
    Polynomial(
        "trigamma_series",
        "trigamma(x) = 1 / x^2 + w + w^2 P(w), where w = 1 / (1 + x), for x from 0",
        lambda w: (mp.psi(1, 1 / w) - w) / w**2,
        lambda w: w**2 / mp.psi(1, 1 / w - 1),
        {32: (8, 0, 1), 64: (24, 0, 1)},
        0.25,
    ),
    Polynomial(
        "csc_pi_series",
        "(pi / sin(pi x))^2 = 1 / x^2 + P(x^2), for |x| <= 1/2",
        of_root(lambda x: (mp.pi / mp.sinpi(x)) ** 2 - 1 / x**2),
        of_root(lambda x: (mp.sinpi(x) / mp.pi) ** 2),
        {32: (8, 0, 0.25), 64: (16, 0, 0.25)},
    ),
    relative_polynomial(
        "erfinv_series",
        "erfinv(x) = x P(w - 2), where w = -log(1 - x^2) is up to 5",
        lambda u: erfinv_ratio(u + 2),
        (11, 24),
        -2,
        3,
    ),
    Polynomial(
        "erfinv_tail_series",
        "erfinv(x) = x (sqrt(w) + P(sqrt(w) - 3.5)), from there to the last float below 1",
        lambda u: erfinv_ratio((u + 3.5) ** 2) - (u + 3.5),
        lambda u: 1 / (u + 3.5),
        {32: (10, -1.264, 0.5), 64: (31, -1.264, 2.504)},
    ),
]

SPECIAL_CONSTANTS = {
    "stirling_constant": ((mp.log(2 * mp.pi) - 1) / 2, 1),
    "digamma_root": (DIGAMMA_ROOT, 2),
    "half_root_pi": (mp.sqrt(mp.pi) / 2, 1),
}


def temme_coefficients() -> list[Any]:
    """The Taylor series of eta / mu, where eta^2 / 2 = mu - log(1 + mu)."""
    mu = [mp.mpf(0), mp.mpf(1)]  # its own series follows from mu mu' = eta (1 + mu)
    for n in range(2, TEMME_TERMS + 2):
        mu.append((mu[n - 1] - mp.fsum(k * mu[k] * mu[n + 1 - k] for k in range(2, n))) / (n + 1))
    found = [mp.mpf(1)]
    for n in range(1, TEMME_TERMS + 1):
        found.append(-mp.fsum(mu[k + 1] * found[n - k] for k in range(1, n + 1)))
    return found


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


def elementary_lines() -> Iterator[str]:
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
    yield from ("  return words[n];", "}")


def special_lines() -> Iterator[str]:
    for name, (value, parts) in SPECIAL_CONSTANTS.items():
        yield from constant_lines(name, value, parts)
    for polynomial in SPECIAL_POLYNOMIALS:
        yield from polynomial_lines(polynomial)
    yield from ("", "// The coefficient of eta^(n + 1) in eta / mu, where eta^2 / 2 = mu - log(1 + mu).")
    yield f"enum {{ kTemmeTerms = {TEMME_TERMS} }};"
    yield "inline Float64 temme_coefficient(int32_t n) {"
    listed = ", ".join(literal(each, 64) for each in temme_coefficients()[1:])
    yield from statement("  const uint64_t bits[] = {", listed + "};")
    yield from ("  return as_float(bits[n]);", "}")


HEADERS = {"coefficients.h": elementary_lines, "special_coefficients.h": special_lines}


def header_text(body: Iterator[str]) -> str:
    lines = [
        "// Constants and polynomials. Do not edit: coefficients.py writes this file. Needs basics.h.",
        *("#pragma once", "", "// clang-format off", "namespace tops {", "namespace formula {", ""),
        *body,
        *("", "}  // namespace formula", "}  // namespace tops", "// clang-format on"),
    ]
    return "".join(f"{line}\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Writes {' and '.join(HEADERS)}.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a header differs")
    check = parser.parse_args().check
    for name, body in HEADERS.items():
        header = Path(__file__).with_name(name)
        generated = header_text(body())
        found = header.read_bytes().decode(errors="replace") if header.exists() else ""
        if found == generated:
            continue
        if check:
            old, new = (text.splitlines(keepends=True) for text in (found, generated))
            sys.stderr.writelines(difflib.unified_diff(old, new, name, "generated", n=1))
            sys.exit(f"{header} is not what its generator writes. To rewrite it, run: python {__file__}")
        header.write_bytes(generated.encode())


if __name__ == "__main__":
    main()
