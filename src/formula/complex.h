// Arithmetic and elementary functions of complex numbers. A Pair holds x + iy. Infinities, NaN, signed zeros
// and branch cuts follow the Array API standard, which takes them from Annex G of C99. Needs all.h.
#pragma once

namespace tops {
namespace formula {

// ---- Arithmetic

template <class V> Pair<V> conjugate(Pair<V> z) { return {z.x, -z.y}; }
template <class V> Pair<V> opposite(Pair<V> z) { return {-z.x, -z.y}; }
template <class V> Pair<V> times_i(Pair<V> z) { return {-z.y, z.x}; }
template <class V> Pair<V> over_i(Pair<V> z) { return {z.y, -z.x}; }
template <class V> Pair<V> times_real(Pair<V> z, V factor) { return {z.x * factor, z.y * factor}; }
template <class V> Pair<V> plus_real(Pair<V> z, V term) { return {z.x + term, z.y}; }

template <class V, class Mask> Pair<V> complex_select(Mask mask, Pair<V> a, Pair<V> b) {
  return {select(mask, a.x, b.x), select(mask, a.y, b.y)};
}

template <class V> auto complex_is_zero(Pair<V> z) { return z.x == 0 && z.y == 0; }
template <class V> auto complex_isinf(Pair<V> z) { return isinf(z.x) || isinf(z.y); }
template <class V> auto complex_isnan(Pair<V> z) { return isnan(z.x) || isnan(z.y); }
template <class V> auto complex_isfinite(Pair<V> z) { return isfinite(z.x) && isfinite(z.y); }

template <class V> V larger_part(Pair<V> z) { return max_magnitude(abs(z.x), z.y); }

// Whether squares and quotients of such numbers stay in range, with all their digits.
template <class V> auto is_moderate(Pair<V> z) {
  const V size = larger_part(z);
  return size < 1e18f && (size > 1e-15f || size == 0);
}

// The power of two to take out of a number. It is 0 for a moderate one, which therefore has the same result
// whether or not its neighbours need scaling.
template <class V> V excess_power(Pair<V> z) {
  return select(is_moderate(z), V(0), scaled(larger_part(z)).power);
}
template <class V> Pair<V> without_power(Pair<V> z, V power) {
  return {scale2(z.x, -power), scale2(z.y, -power)};
}

// With no fma, so that it commutes, and a number times its conjugate is real.
template <class V> Pair<V> complex_product(Pair<V> a, Pair<V> b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

// Smith's method. A divisor on an axis divides each part by itself, with one rounding.
template <class V> Pair<V> moderate_quotient(Pair<V> a, Pair<V> b) {
  const auto is_steep = abs(b.y) > abs(b.x);
  const Pair<V> top = complex_select(is_steep, over_i(a), a);
  const Pair<V> bottom = complex_select(is_steep, over_i(b), b);
  const V slope = bottom.y / bottom.x;
  const auto is_plain = bottom.y == 0 || isinf(bottom.y);
  const V divisor = select(is_plain, bottom.x, fma(bottom.y, slope, bottom.x));
  return {select(is_plain, top.x, fma(top.y, slope, top.x)) / divisor,
          select(is_plain, top.y, fma(-top.x, slope, top.y)) / divisor};
}

template <class V> Pair<V> complex_quotient(Pair<V> a, Pair<V> b) {
  if (!any(!(is_moderate(a) && is_moderate(b)))) return moderate_quotient(a, b);
  const auto is_on_axis = b.x == 0 || b.y == 0;
  const V above = select(is_on_axis, V(0), excess_power(a));
  const V below = select(is_on_axis, V(0), excess_power(b));
  const Pair<V> fraction = moderate_quotient(without_power(a, above), without_power(b, below));
  return {plain(Scaled<V>{fraction.x, above - below}), plain(Scaled<V>{fraction.y, above - below})};
}

template <class V> V complex_abs(Pair<V> z) {
  const V usual = sqrt(fma(z.x, z.x, z.y * z.y));
  if (!any(!is_moderate(z))) return usual;
  return select(is_moderate(z), usual, Hypot::forward(z.x, z.y));
}

template <class V> Pair<V> complex_sign(Pair<V> z) {
  const Pair<V> near = without_power(z, excess_power(z));
  const V size = complex_abs(near);
  return complex_select(size == 0, Pair<V>{V(0), V(0)}, Pair<V>{near.x / size, near.y / size});
}

// ---- Exponentials

// exp(x) times a finite factor that is not 0, given exp(x) in parts. It overflows only if the product does.
template <class V> V exp_times(V x, NearOne<V> e, V factor) {
  return select(x > exp_limit<V>(), factor * V::highest(), times(e, factor));
}

template <class V> Pair<V> complex_exp(Pair<V> z, Pair<V> turn) {
  const NearOne<V> e = split_exp(z.x);
  const Pair<V> usual = {exp_times(z.x, e, turn.x), select(z.y == 0, z.y, exp_times(z.x, e, turn.y))};
  const auto is_limit = isinf(z.x) && !isfinite(z.y);
  if (!any(is_limit)) return usual;
  return complex_select(is_limit, complex_select(z.x > 0, Pair<V>{z.x, turn.y}, Pair<V>{V(0), V(0)}), usual);
}

template <class V> Pair<V> complex_exp(Pair<V> z) { return complex_exp(z, cos_and_sin(z.y)); }

template <class V> Pair<V> complex_expm1(Pair<V> z) {
  const Pair<V> turn = cos_and_sin(z.y);
  const Pair<V> whole = complex_exp(z, turn);
  const V versine = select(turn.x > 0, turn.y * turn.y / (1 + turn.x), 1 - turn.x);
  return {select(abs(z.x) < 1, fma(expm1(z.x), turn.x, 0 - versine), whole.x - 1), whole.y};
}

// sinh(z), or else cosh(z).
template <class V> Pair<V> complex_hyperbolic(Pair<V> z, bool is_sine) {
  const Pair<V> turn = cos_and_sin(z.y);
  const V of_sinh = is_sine ? turn.x : turn.y;
  const V of_cosh = is_sine ? turn.y : turn.x;
  const V side = copysign(V(1), z.x);
  const NearOne<V> e = split_exp(abs(z.x));
  const NearOne<V> halved = {e.excess, e.power - 1};
  const auto is_far = abs(z.x) > 20;
  const V odd = select(z.x == 0 || of_sinh == 0, side * copysign(V(0), of_sinh),
                       select(is_far, side * exp_times(abs(z.x), halved, of_sinh), sinh(z.x) * of_sinh));
  const V even = select(of_cosh == 0, of_cosh,
                        select(is_far, exp_times(abs(z.x), halved, of_cosh), cosh(z.x) * of_cosh));
  const auto is_limit = isinf(z.x) && !isfinite(z.y);
  if (is_sine) return {select(is_limit, z.x, odd), even};
  return {select(is_limit, abs(z.x), even), odd};
}

template <class V> Pair<V> complex_sinh(Pair<V> z) { return complex_hyperbolic(z, true); }
template <class V> Pair<V> complex_cosh(Pair<V> z) { return complex_hyperbolic(z, false); }

// (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), in which nothing cancels.
template <class V> Pair<V> complex_tanh(Pair<V> z) {
  const Pair<V> turn = cos_and_sin(z.y);
  const V s = sinh(z.x);
  const V divisor = fma(s, s, turn.x * turn.x);
  const Pair<V> near = {s * sqrt(fma(s, s, V(1))) / divisor, turn.x * turn.y / divisor};
  const Pair<V> far = {copysign(V(1), z.x),
                       select(isinf(z.x), copysign(V(0), z.y), 4 * turn.x * turn.y * exp(-2 * abs(z.x)))};
  const Pair<V> result = complex_select(isinf(z.x) || (abs(z.x) > 20 && isfinite(z.y)), far, near);
  return {select(z.x == 0, z.x, result.x), select(z.y == 0, z.y, result.y)};
}

// ---- Logarithms, roots and powers

// log |z| as twos * log(2) + rest. The limits are in `rest`.
template <class V> struct LogMagnitude {
  V twos;
  V rest;
};

// `excess` is |z|^2 - 1, and need be accurate only where that is small.
template <class V> LogMagnitude<V> log_magnitude(Pair<V> z, V excess) {
  const Scaled<V> squared = sum_of_squares(z.x, z.y);
  const NearOne<V> parts = near_one(squared.fraction);
  const V power = select(is_regular(squared.fraction), parts.power + squared.power, V(0));
  const V rest = log_or_limit(squared.fraction, small_log1p(select(power == 0, excess, parts.excess)));
  return {power * 0.5f, select(complex_isinf(z), V::highest(), rest * 0.5f)};
}

template <class V> LogMagnitude<V> log_magnitude(Pair<V> z) {
  const V larger = larger_part(z);
  const V smaller = select(abs(z.x) < abs(z.y), z.x, z.y);
  return log_magnitude(z, fma(larger - 1, larger + 1, smaller * smaller));
}

template <class V> V natural_log(LogMagnitude<V> size) { return fma(size.twos, ln_2<V>(), size.rest); }

template <class V> V complex_angle(Pair<V> z) { return Atan2::forward(z.y, z.x); }

template <class V> Pair<V> complex_log(Pair<V> z) {
  return {natural_log(log_magnitude(z)), complex_angle(z)};
}

template <class V> Pair<V> complex_log1p(Pair<V> z) {
  const Pair<V> sum = plus_real(z, V(1));
  return {natural_log(log_magnitude(sum, fma(z.x, 2 + z.x, z.y * z.y))), complex_angle(sum)};
}

template <class V> Pair<V> complex_sqrt(Pair<V> z) {
  const V root_factor = select(is_moderate(z), V(1), select(larger_part(z) < 1, V(1073741824.0f), V(0.25f)));
  const Pair<V> near = times_real(z, root_factor * root_factor);
  const V larger = sqrt((abs(near.x) + complex_abs(near)) * 0.5f) / root_factor;
  const V smaller = select(larger == 0, V(0), abs(z.y) / (larger + larger));
  const Pair<V> usual = {select(z.x < 0, smaller, larger), copysign(select(z.x < 0, larger, smaller), z.y)};
  return complex_select(isinf(z.y), Pair<V>{V::highest(), z.y}, usual);
}

// Small whole powers are products, and so are exact where the type holds them.
template <class V> Pair<V> complex_pow(Pair<V> z, Pair<V> w) {
  const Pair<V> unit = {V(1), V(0)};
  const auto is_small = w.y == 0 && is_whole(w.x) && abs(w.x) <= 100;
  Pair<V> product = unit;
  Pair<V> square = z;
  for (V rest = select(is_small, abs(w.x), V(0)); any(rest != 0); rest = floor(rest * 0.5f)) {
    product = complex_select(is_whole(rest * 0.5f), product, complex_product(product, square));
    square = complex_product(square, square);
  }
  const auto is_done = is_small && complex_isfinite(product) && larger_part(product) >= V::smallest_normal();
  if (any(w.x < 0)) product = complex_select(w.x < 0, complex_quotient(unit, product), product);
  if (!any(!is_done)) return product;
  return complex_select(is_done, product, complex_exp(complex_product(w, complex_log(z))));
}

// ---- Inverse functions

// asin(z), or else acos(z), by Kahan's formulas in "Branch cuts for complex elementary functions".
template <class V> Pair<V> complex_inverse_circular(Pair<V> z, bool is_sine) {
  const Pair<V> below = complex_sqrt(Pair<V>{1 - z.x, -z.y});
  const Pair<V> above = complex_sqrt(Pair<V>{1 + z.x, z.y});
  const auto is_far = swamps_one(z.x) || swamps_one(z.y);
  V height = Asinh::forward(below.x * above.y - below.y * above.x);
  if (any(is_far)) height = select(is_far, natural_log(log_magnitude(z)) + ln_2<V>(), height);
  if (is_sine) {
    const V run = select(is_far, abs(z.y), below.x * above.x - below.y * above.y);
    return {select(z.x == 0, z.x, complex_angle(Pair<V>{run, z.x})), copysign(height, z.y)};
  }
  const V angle = complex_angle(complex_select(is_far, Pair<V>{z.x, abs(z.y)}, Pair<V>{above.x, below.x}));
  return {select(z.x == 0, half_pi<V>(), select(is_far, angle, angle + angle)), copysign(height, -z.y)};
}

template <class V> Pair<V> complex_asin(Pair<V> z) { return complex_inverse_circular(z, true); }
template <class V> Pair<V> complex_acos(Pair<V> z) { return complex_inverse_circular(z, false); }

template <class V> Pair<V> complex_atanh(Pair<V> z) {
  const V a = abs(z.x);
  const V yy = z.y * z.y;
  Pair<V> result = {log1p(4 * a / fma(1 - a, 1 - a, yy)) * 0.25f,
                    complex_angle(Pair<V>{(1 - a) * (1 + a) - yy, z.y + z.y}) * 0.5f};
  // Beside the pole y^2 would underflow.
  const auto is_at_pole = a == 1 && abs(z.y) < 1e-15f;
  if (any(is_at_pole)) result.x = select(is_at_pole, (ln_2<V>() - log(abs(z.y))) * 0.5f, result.x);
  const auto is_far = complex_isinf(z) || ((swamps_one(z.x) || swamps_one(z.y)) && !complex_isnan(z));
  if (any(is_far)) {
    const Pair<V> inverse =
        complex_select(complex_isinf(z), Pair<V>{V(0), V(0)}, complex_quotient(Pair<V>{V(1), V(0)}, z));
    const Pair<V> far = {inverse.x, select(isnan(z.y), z.y, copysign(half_pi<V>(), z.y) + inverse.y)};
    result = complex_select(is_far, far, result);
  }
  return {select(z.x == 0, z.x, copysign(result.x, z.x)), result.y};
}

}  // namespace formula
}  // namespace tops
