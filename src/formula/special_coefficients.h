// Constants and polynomials. Do not edit: coefficients.py writes this file. Needs basics.h.
#pragma once

// clang-format off
namespace tops {
namespace formula {

template <class V> V stirling_constant() { return by_width<V>(0.418938547f, uint64_t(0x3fdacfe390c97d69)); }
template <class V> V digamma_root() { return by_width<V>(1.46163213f, uint64_t(0x3ff762d86356be3f)); }
template <class V> V digamma_root_low() { return by_width<V>(1.24381501e-08f, uint64_t(0x3c9b86a722197829)); }
template <class V> V half_root_pi() { return by_width<V>(0.886226952f, uint64_t(0x3fec5bf891b4ef6b)); }

// lgamma(1 + x) = x P(x), for x from 0 to 1/2.
// The relative errors are 2^-26.3 and 2^-56.7.
template <class V> V log_factorial_series(V x, Width<32>) {
  return horner(x, -0.577215672f, 0.822466850f, -0.400663674f, 0.270133615f, -0.203353852f, 0.149905860f,
                -0.0879566967f, 0.0276954137f);
}
template <class V> V log_factorial_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfe2788cfc6fb619), uint64_t(0x3fea51a6625307d4), uint64_t(0xbfd9a4d55beaa5d2),
                uint64_t(0x3fd151322ac24629), uint64_t(0xbfca8b9c15a4956d), uint64_t(0x3fc5b40c7b96e122),
                uint64_t(0xbfc27036938e4809), uint64_t(0x3fc0108a157bf10d), uint64_t(0xbfbc7db194a2adda),
                uint64_t(0x3fb98f53d3b66b3c), uint64_t(0xbfb6fa69521491eb), uint64_t(0x3fb4401fcbee84d4),
                uint64_t(0xbfb0b994b9170981), uint64_t(0x3fa80de8ca317127), uint64_t(0xbf9b274ceb88ad6b),
                uint64_t(0x3f84a5eeb0356cb5), uint64_t(0xbf5eeb5438d4ce15));
}

// lgamma(x) = (x - 1) (x - 2) P(log(x) - 1/2), for x from 1/2 to 4.
// The relative errors are 2^-26.7 and 2^-56.7.
template <class V> V log_gamma_series(V x, Width<32>) {
  return horner(x, 0.462717682f, -0.212890625f, 0.0319079310f, -0.000613984826f, -2.93659887e-05f,
                -3.56191231e-05f, -1.92287134e-05f, 5.26636040e-06f, 1.38363487e-06f);
}
template <class V> V log_gamma_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fdd9d2aa1a96712), uint64_t(0xbfcb400024dba157), uint64_t(0x3fa0563dbfcfbed4),
                uint64_t(0xbf441cc48e0c1710), uint64_t(0xbeff25d035b0cc36), uint64_t(0xbf030e8484557438),
                uint64_t(0xbef365634ee3b760), uint64_t(0x3edaa0d3ee933cf7), uint64_t(0x3eaedb3c9d32f68f),
                uint64_t(0xbea4b0a39f1c0682), uint64_t(0x3e4852f358d921ae), uint64_t(0x3e6a1c12923010a7),
                uint64_t(0xbe41c1e0af997457), uint64_t(0xbe2b41bcb2f01b88), uint64_t(0x3e154f9ddad03666),
                uint64_t(0x3de525b0a964e894), uint64_t(0xbde372063ec6599a), uint64_t(0xbda15af8977cbe88),
                uint64_t(0x3daa0b5669c917c2), uint64_t(0x3d7e11581235298e));
}

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, for x from 4.
// The relative errors are 2^-30.9 and 2^-58.5.
template <class V> V stirling_series(V x, Width<32>) {
  return horner(x, 0.0833333209f, -0.00277606677f, 0.000735651294f);
}
template <class V> V stirling_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fb5555555555548), uint64_t(0xbf66c16c16bafe9d), uint64_t(0x3f4a019ffccdcc1f),
                uint64_t(0xbf438128dd67b46d), uint64_t(0x3f4b90c31029ffd9), uint64_t(0xbf5f0a84ea7dc5df),
                uint64_t(0x3f77a1c9d70a4713), uint64_t(0xbf924ac2dff523bc), uint64_t(0x3fa198f519450256));
}

// sin(pi x) / pi = x + x^3 P(x^2), for |x| <= 1/2.
// The relative errors are 2^-27.2 and 2^-61.3.
template <class V> V sin_pi_series(V x, Width<32>) {
  return horner(x, -1.64493334f, 0.811715961f, -0.190444589f, 0.0247196183f);
}
template <class V> V sin_pi_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbffa51a6625307d3), uint64_t(0x3fe9f9cb402bc429), uint64_t(0xbfc86a8e4720a1dc),
                uint64_t(0x3f9ac6805cc89aa3), uint64_t(0xbf633816997c0390), uint64_t(0x3f23746a186a9e13),
                uint64_t(0xbedd3e6a46a53be3), uint64_t(0x3e907438071b74ca));
}

// digamma(x) = P(x) - 1 / x, for x from 0 to 1/2.
// The relative errors are 2^-28.7 and 2^-58.5.
template <class V> V small_digamma_series(V x, Width<32>) {
  return horner(x, -0.577215195f, 1.64490283f, -1.20133722f, 1.07416499f, -0.984371006f, 0.810570776f,
                -0.491263002f, 0.151843354f);
}
template <class V> V small_digamma_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfe2788cfc6fb607), uint64_t(0x3ffa51a66252feac), uint64_t(0xbff33ba004ecb4c0),
                uint64_t(0x3ff151322a2a252b), uint64_t(0xbff097417d29eafa), uint64_t(0x3ff0470837fc2cf3),
                uint64_t(0xbff02221b29521d2), uint64_t(0x3ff0100ee40ff7d4), uint64_t(0xbff0039ffdba58af),
                uint64_t(0x3fefd60a495b1c54), uint64_t(0xbfef31ee237fb28e), uint64_t(0x3fed55a5f4f0bcae),
                uint64_t(0xbfe93320e98153bd), uint64_t(0x3fe2620691af4c0b), uint64_t(0xbfd4a36cf4e1acf9),
                uint64_t(0x3fbecfe0b99ac95e), uint64_t(0xbf967a9ddb025a69));
}

// digamma(x) = (x - its root) P(log(x) - 1/2), for x from 1/2 to 4.
// The relative errors are 2^-25.2 and 2^-54.1.
template <class V> V digamma_series(V x, Width<32>) {
  return horner(x, 0.892928004f, -0.594879627f, 0.205879748f, -0.0588321723f, 0.0167720672f, -0.00413075183f,
                0.000680850877f, -4.93660373e-05f, 2.46949708e-06f);
}
template <class V> V digamma_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3fec92ddb829b2a8), uint64_t(0xbfe3094137e2b3b6), uint64_t(0x3fca5a49e9fe18dc),
                uint64_t(0xbfae1f1a4be5d90c), uint64_t(0x3f912b95e8a2c315), uint64_t(0xbf70ef213090768c),
                uint64_t(0x3f469b69478bba9c), uint64_t(0xbf07771f9694e0e1), uint64_t(0xbed3b5f4a4f2964a),
                uint64_t(0xbec1d536603176c8), uint64_t(0x3ebc5491523312db), uint64_t(0xbe863126a0d9e7c6),
                uint64_t(0xbe8261d6e104a0f0), uint64_t(0x3e63d8182e693b46), uint64_t(0x3e44ada30e294d7c),
                uint64_t(0xbe3692930f665ab5), uint64_t(0xbdfed8583c6cec2b), uint64_t(0x3e0345328766fbd4),
                uint64_t(0x3da478c31ff6ee77), uint64_t(0xbdc30c6b91b434c7));
}

// digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2, for x from 4.
// The relative errors are 2^-31.0 and 2^-57.5.
template <class V> V large_digamma_series(V x, Width<32>) {
  return horner(x, -0.0833331794f, 0.00831816997f, -0.00353184226f);
}
template <class V> V large_digamma_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfb555555555527a), uint64_t(0x3f81111110d6fd7e), uint64_t(0xbf704103a93fd889),
                uint64_t(0x3f7110e3a9c586bb), uint64_t(0xbf7efc38a2788c18), uint64_t(0x3f95249a8bb5701a),
                uint64_t(0xbfb2556020672fc5), uint64_t(0x3fce3c815d4f0a3c), uint64_t(0xbfdd89ee9e488e64));
}

// pi cot(pi x) = 1 / x + x P(x^2), for |x| <= 1/2.
// The relative errors are 2^-27.9 and 2^-58.5.
template <class V> V cot_pi_series(V x, Width<32>) {
  return horner(x, -3.28986931f, -2.16453433f, -2.03835154f, -1.95147371f, -2.46408081f, -0.00201474619f,
                -6.06643629f);
}
template <class V> V cot_pi_series(V x, Width<64>) {
  return horner(x, uint64_t(0xc00a51a6625307da), uint64_t(0xc00151322ac7cd85), uint64_t(0xc000470984c6898f),
                uint64_t(0xc00010b3694a3a5d), uint64_t(0xc00004132b6070d4), uint64_t(0xc00000fa2c055317),
                uint64_t(0xc00000d6e5b523da), uint64_t(0xbffff025b88b37c4), uint64_t(0xc0004e5586b0fd45),
                uint64_t(0xbffba2fdd0ca96b8), uint64_t(0xc00b44a8dcc0a3ad), uint64_t(0x40096144f35a7c82),
                uint64_t(0xc02df187d0636ece), uint64_t(0x40326e6321402bd5), uint64_t(0xc0326a629822e632));
}

// trigamma(x) = 1 / x^2 + w + w^2 P(w), where w = 1 / (1 + x), for x from 0.
// The relative errors are 2^-28.2 and 2^-56.5.
template <class V> V trigamma_series(V x, Width<32>) {
  return horner(x, 0.500000417f, 0.166648999f, 0.000242000853f, -0.0347874872f, 0.00377875706f, 0.0233143419f,
                -0.0197206419f, 0.00546309631f);
}
template <class V> V trigamma_series(V x, Width<64>) {
  return horner(x - 0.25f, uint64_t(0x3fe1513e117d6c2c), uint64_t(0x3fc4962e001cd9d1),
                uint64_t(0xbf965bfefde5a3e7), uint64_t(0xbf966a529e9a3898), uint64_t(0x3f9212949ebf44bb),
                uint64_t(0x3f544e94473474a6), uint64_t(0xbf8cef045e164d68), uint64_t(0x3f891342a35c5001),
                uint64_t(0x3f637e754bb1ff9a), uint64_t(0xbf93ae8622764e3d), uint64_t(0x3f985c537acc8e81),
                uint64_t(0xbf73ec433bd2c564), uint64_t(0xbfa27f6bd9bb8997), uint64_t(0x3fb37030d310757f),
                uint64_t(0xbfb14e7636d2f040), uint64_t(0xbfa2b53350f94656), uint64_t(0x3fcc929210ec479c),
                uint64_t(0xbfd7774204e6a029), uint64_t(0x3fd3acb5fbab12d6), uint64_t(0xbfab7f600187b44d),
                uint64_t(0xbfc63ec4ccdde330), uint64_t(0x3fc9b2db896ed17e), uint64_t(0xbfb8fdf19dec2995),
                uint64_t(0x3f93768580ad20bb));
}

// (pi / sin(pi x))^2 = 1 / x^2 + P(x^2), for |x| <= 1/2.
// The relative errors are 2^-28.1 and 2^-57.7.
template <class V> V csc_pi_series(V x, Width<32>) {
  return horner(x, 3.28986692f, 6.49410772f, 10.1656332f, 14.2280302f, 15.9907684f, 35.6043091f, -24.3232021f,
                118.783585f);
}
template <class V> V csc_pi_series(V x, Width<64>) {
  return horner(x, uint64_t(0x400a51a6625307c5), uint64_t(0x4019f9cb402bd173), uint64_t(0x402458cbe5ec79ba),
                uint64_t(0x402c1d39fc995f1f), uint64_t(0x403204951c4b7c35), uint64_t(0x4036016758187773),
                uint64_t(0x403a00018f3f9305), uint64_t(0x403e069bf6cf2fc1), uint64_t(0x4040d9bd179d1a0f),
                uint64_t(0x40444d15314a4ee1), uint64_t(0x403941fa7548f073), uint64_t(0x405f402db5b0b67d),
                uint64_t(0xc06b32ccc6bd716e), uint64_t(0x4085288707ececb1), uint64_t(0xc08abf11dd1dd3c8),
                uint64_t(0x40872ea94a2986c2));
}

// erfinv(x) = x P(w - 2), where w = -log(1 - x^2) is up to 5.
// The relative errors are 2^-24.6 and 2^-54.1.
template <class V> V erfinv_series(V x, Width<32>) {
  return horner(x, 1.37721527f, 0.249768078f, -0.00196826947f, -0.00169215619f, 0.000216003886f,
                7.58017404e-06f, -4.87716989e-06f, 3.15747570e-07f, 6.46646683e-08f, -1.13127072e-08f,
                3.54181212e-10f);
}
template <class V> V erfinv_series(V x, Width<64>) {
  return horner(x, uint64_t(0x3ff60912d150286b), uint64_t(0x3fcff8666bb1460e), uint64_t(0xbf601f7f04aa3a80),
                uint64_t(0xbf5bb9627a1f14e7), uint64_t(0x3f2c4dab7c5dde51), uint64_t(0x3edfcca0b2ebb08a),
                uint64_t(0xbed471ec4ce9ffd5), uint64_t(0x3e954509892b37d5), uint64_t(0x3e7289e9f8e4f4ab),
                uint64_t(0xbe4bb1ac56376423), uint64_t(0xbdf19d3e4dcd1cec), uint64_t(0x3df432956f944a16),
                uint64_t(0xbdb75a06ca196371), uint64_t(0xbd93087bf06fc0e3), uint64_t(0x3d6dc736670c495a),
                uint64_t(0x3d11f0e3983135bd), uint64_t(0xbd1649bb5cd74556), uint64_t(0x3cdbf3f9e17b5b0a),
                uint64_t(0x3cb485d38a63c25b), uint64_t(0xbc9405ff0493d080), uint64_t(0x3c43a7f882acf846),
                uint64_t(0x3c3b259a4cee5021), uint64_t(0xbc1510edae63fa3d), uint64_t(0x3bd5994c3742ffb1));
}

// erfinv(x) = x (sqrt(w) + P(sqrt(w) - 3.5)), from there to the last float below 1.
// The relative errors are 2^-27.0 and 2^-54.3.
template <class V> V erfinv_tail_series(V x, Width<32>) {
  return horner(x, -0.164514288f, 0.00736854970f, 0.00327675231f, -0.00205636234f, 0.00110182539f,
                -0.000721891120f, 0.000351057533f, -0.000180919174f, 0.000271074503f, 0.000131681096f);
}
template <class V> V erfinv_tail_series(V x, Width<64>) {
  return horner(x, uint64_t(0xbfc50ecdd46cee80), uint64_t(0x3f7e2ec29befeb55), uint64_t(0x3f6ad81627d22b0a),
                uint64_t(0xbf60e6cab0e646b5), uint64_t(0x3f51ea49da1d7f0b), uint64_t(0xbf46470b54f38d68),
                uint64_t(0x3f3c3b2457f139d5), uint64_t(0xbf2d80be601385d3), uint64_t(0x3f148eef46bba983),
                uint64_t(0xbed6fe424876deac), uint64_t(0xbeec125a3395e986), uint64_t(0x3ee3bbcee4b090b3),
                uint64_t(0xbec80cc5176f9ca1), uint64_t(0xbe841085e3f55f8e), uint64_t(0x3ea3611531020893),
                uint64_t(0xbe9215de7457e645), uint64_t(0x3e6766f9fedb916a), uint64_t(0x3e540a8d305ab990),
                uint64_t(0xbe505e31654ed6a9), uint64_t(0x3e34ecd672ccbc35), uint64_t(0xbdf69c5237ecc33c),
                uint64_t(0xbe014910dc1c9e86), uint64_t(0x3df42c3b453a8c2e), uint64_t(0xbdd48398f2b7e492),
                uint64_t(0xbd75dfcb22ab1ef1), uint64_t(0x3da23e67ea6d77b6), uint64_t(0xbd8c586aff8ce0fa),
                uint64_t(0x3d672e7f88ab674b), uint64_t(0xbd357b6a4b70b5a1), uint64_t(0x3cf3bf69d94d1529),
                uint64_t(0xbc94d88aaccb89b3));
}

// The coefficient of eta^(n + 1) in eta / mu, where eta^2 / 2 = mu - log(1 + mu).
enum { kTemmeTerms = 30 };
inline Float64 temme_coefficient(int32_t n) {
  const uint64_t bits[] = {uint64_t(0xbfd5555555555555), uint64_t(0x3fb5555555555555),
                           uint64_t(0xbf8e573ac901e574), uint64_t(0x3f52f684bda12f68),
                           uint64_t(0x3f371de3a556c734), uint64_t(0xbf276e06fec7273b),
                           uint64_t(0x3f048c5892f7cd83), uint64_t(0xbec255370652afc1),
                           uint64_t(0xbebf1b22f594c6b5), uint64_t(0x3eabd6d21e4b4109),
                           uint64_t(0xbe87b5f9a2d0465c), uint64_t(0x3e3ccf5ceb7f0d9f),
                           uint64_t(0x3e46097d55c37c1c), uint64_t(0xbe32d2197c7a2faa),
                           uint64_t(0x3e0f6e66d24d5c8a), uint64_t(0xbdbc0d9b6edf2b0b),
                           uint64_t(0xbdd0070a87340428), uint64_t(0x3dbac9475c463659),
                           uint64_t(0xbd961ca701fd754a), uint64_t(0x3d3ef98008f5eec2),
                           uint64_t(0x3d57ba0759769d7c), uint64_t(0xbd43989bebb193c0),
                           uint64_t(0x3d20104fc4369a3c), uint64_t(0xbcc283fe7950ad7b),
                           uint64_t(0xbce1ca914d71a27c), uint64_t(0x3ccd2e7d5ca48b90),
                           uint64_t(0xbca7cfbcf3db9bfc), uint64_t(0x3c475713641cd216),
                           uint64_t(0x3c6af2c06678a063), uint64_t(0xbc55ff773ccd8f52)};
  return as_float(bits[n]);
}

}  // namespace formula
}  // namespace tops
// clang-format on
