// Constants and polynomials. Do not edit: coefficients.py writes this file. Needs basics.h.
#pragma once

// clang-format off
namespace tops {
namespace formula {

template <class V> V ln_2() { return by_width<V>(0.693147182f, uint64_t(0x3fe62e42fefa39ef)); }
template <class V> V ln_2_low() { return by_width<V>(-1.90465421e-09f, uint64_t(0x3c7abc9e3b39803f)); }
template <class V> V log2_e() { return by_width<V>(1.44269502f, uint64_t(0x3ff71547652b82fe)); }
template <class V> V log2_e_low() { return by_width<V>(1.92596303e-08f, uint64_t(0x3c7777d0ffda0d24)); }
template <class V> V log10_2() { return by_width<V>(0.301030010f, uint64_t(0x3fd34413509f79ff)); }
template <class V> V log10_2_low() { return by_width<V>(-1.43209888e-08f, uint64_t(0xbc49dc1da994fd21)); }
template <class V> V log10_e() { return by_width<V>(0.434294492f, uint64_t(0x3fdbcb7b1526e50e)); }
template <class V> V two_thirds() { return by_width<V>(0.666666687f, uint64_t(0x3fe5555555555555)); }
template <class V> V two_thirds_low() { return by_width<V>(-1.98682155e-08f, uint64_t(0x3c85555555555555)); }
template <class V> V half_pi() { return by_width<V>(1.57079637f, uint64_t(0x3ff921fb54442d18)); }
template <class V> V half_pi_low() { return by_width<V>(-4.37113883e-08f, uint64_t(0x3c91a62633145c07)); }
template <class V> V half_pi_lowest() { return by_width<V>(-1.71512451e-15f, uint64_t(0xb91f1976b7ed8fbc)); }
template <class V> V two_over_pi() { return by_width<V>(0.636619747f, uint64_t(0x3fe45f306dc9c883)); }
template <class V> V two_over_root_pi() { return by_width<V>(1.12837923f, uint64_t(0x3ff20dd750429b6d)); }
template <class V> V normal_peak() { return by_width<V>(0.398942292f, uint64_t(0x3fd9884533d43651)); }
template <class V> V gelu_linear() { return by_width<V>(1.59576917f, uint64_t(0x3ff9884533d43651)); }
template <class V> V gelu_linear_low() { return by_width<V>(-4.53406805e-08f, uint64_t(0xbc9cbc0d30ebfd15)); }
template <class V> V gelu_cubic() { return by_width<V>(0.0713548139f, uint64_t(0x3fb2444f2a4d8b4b)); }
template <class V> V gelu_cubic_low() { return by_width<V>(2.39883247e-09f, uint64_t(0xbc26c843a29d1c70)); }
template <class V> V selu_scale() { return by_width<V>(1.05070102f, uint64_t(0x3ff0cfabd6a91132)); }
template <class V> V selu_depth() { return by_width<V>(1.75809932f, uint64_t(0x3ffc212cc640f031)); }
// Its product with any exponent is exact.
template <class V> V short_ln_2() { return by_width<V>(0.693145752f, uint64_t(0x3fe62e42fefa4000)); }
template <class V> V short_ln_2_low() { return by_width<V>(1.42860677e-06f, uint64_t(0xbd48432a1b0e2634)); }

// exp(x) = 1 + x + x^2 P(x), for |x| <= ln(2) / 2.
// The relative errors are 2^-26.1 and 2^-55.5.
template <class V> V exp_series(V x, Width<32>) {
  return horner(x, 0.499999970f, 0.166665420f, 0.0416675247f, 0.00836667977f, 0.00138624327f);
}
template <class V> V exp_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fe0000000000005), uint64_t(0x3fc555555555553d), uint64_t(0x3fa555555555210f),
                uint64_t(0x3f81111111118208), uint64_t(0x3f56c16c17f2f021), uint64_t(0x3f2a01a017988a92),
                uint64_t(0x3efa019a69f07bbc), uint64_t(0x3ec71de7e5fa6ee8), uint64_t(0x3e928a2943c2758a),
                uint64_t(0x3e5ae7a920f7f552));
}

// 2 atanh(x) = 2 x + 2 x^3 / 3 + x^5 P(x^2), for |x| <= 3 - sqrt(8).
// The relative errors are 2^-36.7 and 2^-66.2.
template <class V> V atanh_series(V x, Width<32>) {
  return horner(x, 0.400001556f, 0.285468400f, 0.234247267f);
}
template <class V> V atanh_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fd9999999999b46), uint64_t(0x3fd2492492455aa3), uint64_t(0x3fcc71c72300a8a1),
                uint64_t(0x3fc745ce915184a7), uint64_t(0x3fc3b1f0db477fb2), uint64_t(0x3fc0f7d1a0468b6e),
                uint64_t(0x3fc0e5ad9b219212));
}

// sin(x) = x + x^3 P(x^2), for |x| <= 0.8.
// The relative errors are 2^-27.6 and 2^-57.5.
template <class V> V sin_series(V x, Width<32>) {
  return horner(x, -0.166666523f, 0.00833202992f, -0.000194988388f);
}
template <class V> V sin_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfc5555555555545), uint64_t(0x3f8111111110f27f), uint64_t(0xbf2a01a019b519e8),
                uint64_t(0x3ec71de34d0b17fc), uint64_t(0xbe5ae5de315a4246), uint64_t(0x3de5d6ce62d9b2f9));
}

// cos(x) = 1 + x^2 P(x^2), likewise.
// The relative errors are 2^-32.6 and 2^-63.3.
template <class V> V cos_series(V x, Width<32>) {
  return horner(x, -0.500000000f, 0.0416666418f, -0.00138871418f, 2.44142539e-05f);
}
template <class V> V cos_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfe0000000000000), uint64_t(0x3fa5555555555547), uint64_t(0xbf56c16c16c147eb),
                uint64_t(0x3efa01a019bcb601), uint64_t(0xbe927e4f76860c9f), uint64_t(0x3e21ee980b81864f),
                uint64_t(0xbda8f783bbc2edb2));
}

// sinh(x) = x + x^3 P(x^2), for |x| <= 1.
// The relative errors are 2^-31.4 and 2^-61.5.
template <class V> V sinh_series(V x, Width<32>) {
  return horner(x, 0.166666672f, 0.00833331514f, 0.000198416659f, 2.78998391e-06f);
}
template <class V> V sinh_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fc5555555555556), uint64_t(0x3f81111111111040), uint64_t(0x3f2a01a01a0318d3),
                uint64_t(0x3ec71de3a4056daa), uint64_t(0x3e5ae646b4cd4e38), uint64_t(0x3de6118dfb2fe615),
                uint64_t(0x3d6b52ea7510497d));
}

// asin(x) = x + x^3 P(x^2), for |x| <= 1/2.
// The relative errors are 2^-27.6 and 2^-55.8.
template <class V> V asin_series(V x, Width<32>) {
  return horner(x, 0.166667521f, 0.0749533400f, 0.0454645492f, 0.0242115986f, 0.0421087146f);
}
template <class V> V asin_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fc5555555555399), uint64_t(0x3fb333333336d0c6), uint64_t(0x3fa6db6db438bf1d),
                uint64_t(0x3f9f1c72bdb3836f), uint64_t(0x3f96e89fd4d337c6), uint64_t(0x3f91c6b575742861),
                uint64_t(0x3f8c70876a6feda2), uint64_t(0x3f88e7ce740fc94e), uint64_t(0x3f7ae2946e15bc09),
                uint64_t(0x3f93e5cdb40af60f), uint64_t(0xbf9075a90079030d), uint64_t(0x3fa04975b2137fa3));
}

// atan(x) = x + x^3 P(x^2), for |x| <= 1.
// The relative errors are 2^-28.2 and 2^-57.3.
template <class V> V atan_series(V x, Width<32>) {
  return horner(x, -0.333332926f, 0.199983597f, -0.142622903f, 0.109422199f, -0.0837495103f, 0.0574789420f,
                -0.0307090040f, 0.0106667401f, -0.00173897319f);
}
template <class V> V atan_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfd555555555551d), uint64_t(0x3fc9999999994b2a), uint64_t(0xbfc249249235b8dd),
                uint64_t(0x3fbc71c7177f1d86), uint64_t(0xbfb745d112838a0e), uint64_t(0x3fb3b1360a94707c),
                uint64_t(0xbfb110e21d2aa6f8), uint64_t(0x3fae1b97f3da4f64), uint64_t(0xbfaae55096997cb9),
                uint64_t(0x3fa82bb6365a8f4d), uint64_t(0xbfa5952abd1e9b9e), uint64_t(0x3fa2b8aa9f506f5c),
                uint64_t(0xbf9e7f86ec5a95eb), uint64_t(0x3f965cb8622058a2), uint64_t(0xbf8c2ff51fdfd16c),
                uint64_t(0x3f7d14dfd9d85a16), uint64_t(0xbf673a83b984ef2f), uint64_t(0x3f4aac07ebff3d86),
                uint64_t(0xbf237417a0ff51ec), uint64_t(0x3eeaf3c2a9a965cc));
}

// erf(x) = 1 - exp(-x - x P(x)), from 0 to where that rounds to 1.
// The relative errors are 2^-27.7 and 2^-55.1.
template <class V> V erf_series(V x, Width<32>) {
  return horner(x, 0.128379166f, 0.636619568f, 0.102776177f, -0.0191469360f, -0.000171774533f, 0.00167846819f,
                -0.000639133155f, 0.000119416705f, -9.45602824e-06f);
}
template <class V> V erf_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fc06eba8214db68), uint64_t(0x3fe45f306dc9c8d8), uint64_t(0x3fba4f4e2a1a92ef),
                uint64_t(0xbf93966859040158), uint64_t(0xbf2b6b6a409ebf50), uint64_t(0x3f5bca694373f9b4),
                uint64_t(0xbf4356654c7fbdad), uint64_t(0x3efb2a6593d6acd5), uint64_t(0x3f10e2b763865704),
                uint64_t(0xbefeff7a0772dc1e), uint64_t(0x3eca6aa8bbd5337c), uint64_t(0x3eca7b5f295b31c7),
                uint64_t(0xbec145c7dc70c46b), uint64_t(0x3ea3ad74b580320f), uint64_t(0xbe5650841f2e314a),
                uint64_t(0xbe7088c22d956dba), uint64_t(0x3e61c3e4a9e7ad75), uint64_t(0xbe4639ae6c9ea066),
                uint64_t(0x3e237a0cb9a969ae), uint64_t(0xbdf8c73e73da9cd3), uint64_t(0x3dc69cbd3f5de26e),
                uint64_t(0xbd8c33bcf2fe28fa), uint64_t(0x3d45947789ff7201), uint64_t(0xbcee9a5f76ef8b86));
}

// erfc(x) = exp(-x^2) (1 + u P(u)) / (1 + 2 x), where u = x / (2 + x), from 0 to where that is 0.
// The relative errors are 2^-26.6 and 2^-56.4.
template <class V> V erfc_series(V x, Width<32>) {
  return horner(x, 1.74324000f, -3.28369594f, 1.66927457f, 0.553920090f, -0.486398011f, 0.0227093119f,
                -0.592592955f, 0.777360320f, -0.296672314f, 0.0211576372f);
}
template <class V> V erfc_series(V x, Width<64>) {
  return horner(x - 0.375f, uint64_t(0x3fe87e348ad396ea), uint64_t(0xbffe97bc718e2ca5),
                uint64_t(0x3ffd1253e987de2e), uint64_t(0xbfd65458a9788bb6), uint64_t(0xbfe4c92895f837cc),
                uint64_t(0x3fc461dd51ffe1e7), uint64_t(0x3fd799784bd1ef5b), uint64_t(0x3f9b75e5627048c4),
                uint64_t(0xbfcb9ad2a03e2302), uint64_t(0xbfc13688a8c24eb2), uint64_t(0x3fb06221ee1f9220),
                uint64_t(0x3fc2429d4f7f646d), uint64_t(0x3fb0411fca71abe9), uint64_t(0xbfad5ce5ee44462c),
                uint64_t(0xbfba6ce04414b196), uint64_t(0xbfa9fe7d0e5f2948), uint64_t(0x3fa3f9b376ba5673),
                uint64_t(0x3fb3848f16a0ab1c), uint64_t(0x3fa57603002966cf), uint64_t(0x3fa2d4cd4e0dba9f),
                uint64_t(0xbfa033a9160e5f08), uint64_t(0xbfcfd1fd811dc70e), uint64_t(0x3f9bb0b9ac12cbda),
                uint64_t(0x3fd5cd324aa90df4), uint64_t(0xbfc69d3e36507f86), uint64_t(0xbf881faf70fcdb67));
}

// The normal distribution's mass above x is exp(-x^2 / 2) (1 + u P(u)) / (2 + x), likewise.
// The relative errors are 2^-28.2 and 2^-55.5.
template <class V> V normal_series(V x, Width<32>) {
  return paired_horner(x, -0.595769763f, -0.191498071f, 0.0841219947f, 0.115739994f, -0.0184889268f,
                       0.230673417f, -0.631068349f, 0.978626728f, -1.03119147f, 0.593684793f, -0.135887682f);
}
template <class V> V normal_series(V x, Width<64>) {
  return horner(x - 0.375f, uint64_t(0xbfe4c791b7caaa7e), uint64_t(0xbfb38fbfdc603752),
                uint64_t(0x3fccd2d6930542e4), uint64_t(0x3fbe1c6c9a6ad1e1), uint64_t(0xbfb0201110e0dd93),
                uint64_t(0xbfbeb15827786366), uint64_t(0xbfac415748234692), uint64_t(0x3fa41b1baf94510b),
                uint64_t(0x3fb5bebc8f9f227f), uint64_t(0x3faf39ff30305f86), uint64_t(0xbf6a01f369f876ce),
                uint64_t(0xbfaeb4fd96cbc3ef), uint64_t(0xbfb334ce94622f3d), uint64_t(0xbfa5dfd4ca32f743),
                uint64_t(0x3f912c229205be28), uint64_t(0x3fb0d6b0e82cbb45), uint64_t(0x3fb1343c1785c311),
                uint64_t(0x3fb2650d99fce67e), uint64_t(0x3fb8a8a4b628d459), uint64_t(0xbfd3a6b1ccb3d4c6),
                uint64_t(0xbfdec5c25523e8c1), uint64_t(0x3ff6e50741b21c1a), uint64_t(0x3f9da19af9011282),
                uint64_t(0xc013787213b6e35f), uint64_t(0x4011b7eb71a19163), uint64_t(0x40167aa0236b1901),
                uint64_t(0xc0246498cc2e0a47), uint64_t(0x40108fda4c0c3ebe));
}

// The bits of 2 / pi, from 64 places before its point.
inline uint32_t two_over_pi_word(int32_t n) {
  const uint32_t words[] = {0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0,
                            0xdb629599, 0x3c439041, 0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0,
                            0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5, 0x2ebb4484,
                            0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
                            0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7,
                            0x4f463f66, 0x9e5fea2d, 0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea,
                            0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab};
  return words[n];
}

}  // namespace formula
}  // namespace tops
// clang-format on
