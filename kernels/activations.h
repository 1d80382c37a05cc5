/* The exponential and the activation functions, each within 1e-6. A NaN always stays a NaN. */
#pragma once

#include "kernels.h"
#include "simd.h"

#define LOG2_E 1.44269504f

INLINE Floats polynomial(Floats x, const float coefficients[6]) {
    Floats sum = splat(coefficients[5]);
    UNROLL for (int n = 4; n >= 0; n--) sum = multiply_add(sum, x, splat(coefficients[n]));
    return sum;
}

/* 2 to the power x, for x up to 80. It stops at 2^-80, since smaller results lead to denormals, which are slow. */
INLINE Floats power_of_two(Floats x) {
    static const float near_zero[6] = {1.00000007f, .693146967f, .240221196f, .0555071328f, .00967554669f, .00132764872f};
    const Floats rounder = splat(0x1.8p23f + 127); /* adding it leaves round(x) + 127 in the lowest bits */
    x = at_least(splat(-80), x);
    Floats whole = x + rounder;
    return polynomial(x - (whole - rounder), near_zero) * (Floats)SIMD(slli_epi32)((Raw)whole, 23);
}

/* x times the normal distribution function at x. */
INLINE Floats gelu(Floats x) {
    static const float log2_tail[6] = {-1.0000051f, -1.1509822f, -.459620265f, -.05213145f, .00719428087f, -.000487611796f};
    Floats size = absolute(x);
    return multiply_add(-size, power_of_two(polynomial(size, log2_tail)), at_least(splat(0), x));
}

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
