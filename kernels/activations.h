/* The exponential and the activation functions, each within 1e-6. A NaN always stays a NaN. */
#pragma once

#include "kernels.h"
#include "simd.h"

#define LOG2_E 1.44269504f

/* These take a few vectors at once, step by step. One alone is a long chain in which each step waits for the last. */
enum { AT_ONCE = 4 };
#define EACH(count) UNROLL for (int n = 0; n < (count); n++)

INLINE void polynomials(const int count, const Floats x[], const float coefficients[6], Floats sums[]) {
    EACH(count) sums[n] = splat(coefficients[5]);
    UNROLL for (int power = 4; power >= 0; power--) EACH(count) sums[n] = multiply_add(sums[n], x[n], splat(coefficients[power]));
}

/* 2 to the power x, for x up to 80. It stops at 2^-80, since smaller results lead to denormals, which are slow. */
INLINE void powers_of_two(const int count, Floats x[]) {
    static const float near_zero[6] = {1.00000007f, .693146967f, .240221196f, .0555071328f, .00967554669f, .00132764872f};
    const Floats rounder = splat(0x1.8p23f + 127); /* adding it leaves round(x) + 127 in the lowest bits */
    Floats whole[AT_ONCE], rest[AT_ONCE];
    EACH(count) x[n] = at_least(splat(-80), x[n]);
    EACH(count) whole[n] = x[n] + rounder;
    EACH(count) rest[n] = x[n] - (whole[n] - rounder);
    polynomials(count, rest, near_zero, x);
    EACH(count) x[n] *= (Floats)SIMD(slli_epi32)((Raw)whole[n], 23);
}

/* x times the normal distribution function at x. */
INLINE void gelus(const int count, Floats x[]) {
    static const float log2_tail[6] = {-1.0000051f, -1.1509822f, -.459620265f, -.05213145f, .00719428087f, -.000487611796f};
    Floats size[AT_ONCE], tail[AT_ONCE];
    EACH(count) size[n] = absolute(x[n]);
    polynomials(count, size, log2_tail, tail);
    powers_of_two(count, tail);
    EACH(count) x[n] = multiply_add(-absolute(x[n]), tail[n], at_least(splat(0), x[n]));
}

INLINE Floats power_of_two(Floats x) { return powers_of_two(1, &x), x; }
INLINE Floats gelu(Floats x) { return gelus(1, &x), x; }

INLINE Floats times_sigmoid(Floats x, Floats of) { return x / (1 + power_of_two(at_most(splat(80), of * -LOG2_E))); }

INLINE Floats activate(Floats x, Activation activation) {
    switch (activation) {
    case RELU: return at_least(splat(0), x);
    case GELU: return gelu(x);
    case GELU_TANH: return times_sigmoid(x, x * multiply_add(x * x, splat(.0713548163f), splat(1.59576912f)));
    case SILU: return times_sigmoid(x, x);
    default: return x;
    }
}
