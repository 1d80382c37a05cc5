/* Stands in for the compiler's header, so that the kernels run on a CPU that lacks their instruction set. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#if defined(__SSE2__)
#include_next <immintrin.h>
#endif
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/fma.h>

/* SIMDe 0.7 has no such conversion. */
static inline simde__m512i emulated_cvtps_epi32(simde__m512 x) {
    simde__m512_private from = simde__m512_to_private(x);
    simde__m512i_private to;
    for (int half = 0; half < 2; half++) to.m256i[half] = simde_mm256_cvtps_epi32(from.m256[half]);
    return simde__m512i_from_private(to);
}
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
