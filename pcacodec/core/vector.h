/* Names for the CPU's vector instructions. vector.pxd says what each one does.
   setup.py compiles a vector kernel once for each build, with VECTOR_<BUILD> defined. */
#pragma once
#include <float.h>
#include <stdint.h>
#include <string.h>

/* Streams depend on each float operation being rounded by itself, to its own type. */
#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "pcacodec needs exact IEEE 754 arithmetic: no -ffast-math and no x87"
#elif defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#if defined(_M_X64)
extern int __isa_available; /* set by Microsoft's C runtime: 2 is SSE4.2, 5 is AVX2, 6 is AVX-512 */
#define X86_HAS(feature, level) (__isa_available >= level)
#elif defined(__x86_64__)
#define X86_HAS(feature, level) __builtin_cpu_supports(feature)
#else
#define X86_HAS(feature, level) 0
#endif
#define CPU_HAS_SSSE3 X86_HAS("ssse3", 2)
#define CPU_HAS_AVX2 X86_HAS("avx2", 5)
#define CPU_HAS_AVX512 (X86_HAS("avx512bw", 6) && X86_HAS("avx512vl", 6) && X86_HAS("avx512dq", 6))
#if defined(__aarch64__) || defined(_M_ARM64)
#define CPU_HAS_NEON 1
#else
#define CPU_HAS_NEON 0
#endif

#if defined(_MSC_VER)
#include <intrin.h>
#endif
#if defined(_M_X64)
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#elif defined(_M_ARM64)
#define prefetch __prefetch
#else
#define prefetch __builtin_prefetch
#endif

#if (defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_SSSE3)) && !CPU_HAS_NEON
#include <immintrin.h>
#define PICK(x86, neon, plain) x86
static inline int sum_128(__m128i a) {
    a = _mm_add_epi32(a, _mm_unpackhi_epi64(a, a));
    return _mm_cvtsi128_si32(_mm_add_epi32(a, _mm_srli_epi64(a, 32)));
}
#define sum_256(a) sum_128(_mm_add_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)))
#if defined(VECTOR_AVX512)
typedef __m512i Shorts, Ints;
#define X86(name) _mm512_##name
#define X86_SUM(a) sum_256(_mm256_add_epi32(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1)))
#define X86_ABOVE _mm512_cmpgt_epi16_mask
#elif defined(VECTOR_AVX2)
typedef __m256i Shorts, Ints;
#define X86(name) _mm256_##name
#define X86_SUM sum_256
#define X86_ABOVE(a, zero) _mm256_movemask_epi8(_mm256_permute4x64_epi64(_mm256_packs_epi16(_mm256_cmpgt_epi16(a, zero), zero), 0xD8))
#else
typedef __m128i Shorts, Ints;
#define X86(name) _mm_##name
#define X86_SUM sum_128
#define X86_ABOVE(a, zero) _mm_movemask_epi8(_mm_packs_epi16(_mm_cmpgt_epi16(a, zero), zero))
#endif
#elif defined(VECTOR_NEON) && CPU_HAS_NEON
#include <arm_neon.h>
#define PICK(x86, neon, plain) neon
typedef int16x8_t Shorts;
typedef int32x4_t Ints;
static const uint16_t LANE_BITS[8] = {1, 2, 4, 8, 16, 32, 64, 128};
#define U16 vreinterpretq_u16_s16 /* GCC's signed addition is C's, which must not overflow */
#else
#define PICK(x86, neon, plain) plain
typedef int16_t Shorts;
typedef uint32_t Ints;
#endif
enum { LANES = sizeof(Shorts) / 2 };

/* Each operation on x86, on NEON, and in plain C, where a vector has one lane. */
#define OPERATION(signature, x86, neon, plain) static inline signature { return PICK(x86, neon, plain); }
OPERATION(Shorts splat(short x), X86(set1_epi16)(x), vdupq_n_s16(x), x)
OPERATION(Shorts add(Shorts a, Shorts b), X86(add_epi16)(a, b), vreinterpretq_s16_u16(vaddq_u16(U16(a), U16(b))), a + b)
OPERATION(Shorts multiply(Shorts a, Shorts b), X86(mulhrs_epi16)(a, b), vqrdmulhq_s16(a, b), (a * b + 16384) >> 15)
OPERATION(Shorts minimum(Shorts a, Shorts b), X86(min_epi16)(a, b), vminq_s16(a, b), a < b ? a : b)
OPERATION(Shorts shift_left(Shorts a, int n), X86(slli_epi16)(a, n), vshlq_s16(a, vdupq_n_s16(n)), a * (1 << n))
OPERATION(Shorts shift_right(Shorts a, int n), X86(srai_epi16)(a, n), vshlq_s16(a, vdupq_n_s16(-n)), a >> n)
OPERATION(uint32_t positive_lanes(Shorts a), X86_ABOVE(a, splat(0)),
          vaddvq_u16(vandq_u16(vcgtzq_s16(a), vld1q_u16(LANE_BITS))), a > 0)
OPERATION(Ints splat_int(int x), X86(set1_epi32)(x), vdupq_n_s32(x), x)
OPERATION(Ints add_products(Ints sums, Shorts a, Shorts b), X86(add_epi32)(sums, X86(madd_epi16)(a, b)),
          vmlal_high_s16(vmlal_s16(sums, vget_low_s16(a), vget_low_s16(b)), a, b), sums + a * b)
OPERATION(int32_t sum_lanes(Ints a), X86_SUM(a), vaddvq_s32(a), a)
static inline Shorts load(const short *source) { Shorts a; memcpy(&a, source, sizeof a); return a; }
static inline void store(short *target, Shorts a) { memcpy(target, &a, sizeof a); }
