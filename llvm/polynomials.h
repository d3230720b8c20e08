/* Coefficients, lowest power first. Written by tools/fit-polynomials. */
#pragma once

/* clang-format off */

/* log(1 + x) = x + x^2 P(x) on [-0.2929, 0.4142], to 3.0e-08 */
static const float log_terms[] = {
    -4.99999911e-01f, 3.33339423e-01f, -2.50017673e-01f, 1.99623853e-01f,
    -1.65707290e-01f, 1.49150133e-01f, -1.43034399e-01f, 8.73721689e-02f,
};

/* exp(x) - 1 = x + x^2 P(x) on [-0.35, 0.35], to 1.4e-08 */
static const float expm1_terms[] = {
    4.99999970e-01f, 1.66665420e-01f, 4.16674279e-02f, 8.36685393e-03f,
    1.38721452e-03f,
};

/* tanh(x) = x + x^3 P(x^2) on [0, 0.875], to 1.1e-08 */
static const float tanh_terms[] = {
    -3.33332419e-01f, 1.33309647e-01f, -5.37608974e-02f, 2.10150257e-02f,
    -7.00050918e-03f, 1.36965921e-03f,
};

/* tanh(-log(x) / 2) = (1 - x) P(x), absolutely on [0, 1], to 2.3e-06 */
static const float tanh_coarse_terms[] = {
    9.99997556e-01f, -9.99672711e-01f, 9.92751062e-01f, -9.39235032e-01f,
    7.47581184e-01f, -4.03148621e-01f, 1.01900317e-01f,
};

/* erf(x) = x + x P(x^2) on [0, 0.9375], to 2.0e-08 */
static const float erf_near_terms[] = {
    1.28379151e-01f, -3.76124799e-01f, 1.12816177e-01f, -2.67585646e-02f,
    4.98068752e-03f, -5.92512486e-04f,
};

/* erf(x) = 1 - 2^(x P(x)) on [0.9375, 4], to 2.9e-09 */
static const float erf_far_terms[] = {
    -1.62809289e+00f, -9.17178512e-01f, -1.51820347e-01f, 3.29974853e-02f,
    -4.63021034e-03f, 3.07750277e-04f,
};

/* erf(x) = tanh(x P(x^2)) on [0, 4], to 5.8e-05 */
static const float erf_rough_terms[] = {
    1.12831378e+00f, 1.03642225e-01f, -1.61635852e-03f,
};

/* sin(x) = x + x^3 P(x^2) on [0, 0.8], to 4.5e-09 */
static const float sine_terms[] = {
    -1.66666538e-01f, 8.33209604e-03f, -1.95057248e-04f,
};

/* cos(x) = 1 + x^2 P(x^2) on [0, 0.8], to 1.5e-10 */
static const float cosine_terms[] = {
    -5.00000000e-01f, 4.16666418e-02f, -1.38871302e-03f, 2.44120802e-05f,
};

/* clang-format on */
