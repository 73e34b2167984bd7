/* Names for the vector instructions that the kernels use. vector.pxd says what each one does.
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

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
extern int __isa_available; /* set by the C runtime: 2 is SSE4.2, 5 is AVX2, 6 is AVX-512 */
#define CPU_HAS(gnu_name, msvc_level) (__isa_available >= msvc_level)
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#elif defined(_MSC_VER)
#include <intrin.h>
#define CPU_HAS(gnu_name, msvc_level) 0
#define prefetch __prefetch
#elif defined(__x86_64__)
#define CPU_HAS(gnu_name, msvc_level) __builtin_cpu_supports(gnu_name)
#define prefetch __builtin_prefetch
#else
#define CPU_HAS(gnu_name, msvc_level) 0
#define prefetch __builtin_prefetch
#endif
#define CPU_HAS_SSSE3 CPU_HAS("ssse3", 2)
#define CPU_HAS_AVX2 CPU_HAS("avx2", 5)
#define CPU_HAS_AVX512 (CPU_HAS("avx512bw", 6) && CPU_HAS("avx512vl", 6) && CPU_HAS("avx512dq", 6))
#if defined(__aarch64__) || defined(_M_ARM64)
#define CPU_HAS_NEON 1
#else
#define CPU_HAS_NEON 0
#endif

#if (defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_SSSE3)) && !CPU_HAS_NEON
#include <immintrin.h>
#define PICK(type, x86, neon, plain) return x86
#if defined(VECTOR_AVX512)
typedef __m512i Shorts, Ints;
#define X86(name) _mm512_##name
#define GREATER_BITS _mm512_cmpgt_epi16_mask
#elif defined(VECTOR_AVX2)
typedef __m256i Shorts, Ints;
#define X86(name) _mm256_##name
#define GREATER_BITS(a, b) _mm256_movemask_epi8(_mm256_permute4x64_epi64(_mm256_packs_epi16(_mm256_cmpgt_epi16(a, b), b), 0xD8))
#else
typedef __m128i Shorts, Ints;
#define X86(name) _mm_##name
#define GREATER_BITS(a, b) _mm_movemask_epi8(_mm_packs_epi16(_mm_cmpgt_epi16(a, b), b))
#endif
#elif defined(VECTOR_NEON) && CPU_HAS_NEON
#include <arm_neon.h>
#define PICK(type, x86, neon, plain) return neon
typedef int16x8_t Shorts;
typedef int32x4_t Ints;
static const uint16_t LANE_BITS[8] = {1, 2, 4, 8, 16, 32, 64, 128};
#else
#define PICK(type, x86, neon, plain) type r = {0}; for (int i = 0; i < 8; i++) plain; return r
typedef struct { int16_t v[8]; } Shorts;
typedef struct { uint32_t v[8]; } Ints;
#endif
enum { LANES = sizeof(Shorts) / 2 };

/* Each operation on x86, on NEON, and in plain C for lane i of the result r. */
#define OPERATION(type, signature, x86, neon, plain) static inline type signature { PICK(type, x86, neon, plain); }
OPERATION(Shorts, splat(short x), X86(set1_epi16)(x), vdupq_n_s16(x), r.v[i] = x)
OPERATION(Shorts, add(Shorts a, Shorts b), X86(add_epi16)(a, b),
          vreinterpretq_s16_u16(vaddq_u16(vreinterpretq_u16_s16(a), vreinterpretq_u16_s16(b))), r.v[i] = (int16_t)(a.v[i] + b.v[i]))
OPERATION(Shorts, multiply(Shorts a, Shorts b), X86(mulhrs_epi16)(a, b), vqrdmulhq_s16(a, b), r.v[i] = (int16_t)(((a.v[i] * b.v[i] >> 14) + 1) >> 1))
OPERATION(Shorts, minimum(Shorts a, Shorts b), X86(min_epi16)(a, b), vminq_s16(a, b), r.v[i] = a.v[i] < b.v[i] ? a.v[i] : b.v[i])
OPERATION(Shorts, shift_left(Shorts a, int n), X86(slli_epi16)(a, n), vshlq_s16(a, vdupq_n_s16(n)), r.v[i] = (int16_t)(a.v[i] * (1 << n)))
OPERATION(Shorts, shift_right(Shorts a, int n), X86(srai_epi16)(a, n), vshlq_s16(a, vdupq_n_s16(-n)), r.v[i] = a.v[i] >> n)
OPERATION(uint32_t, positive_lanes(Shorts a), GREATER_BITS(a, splat(0)), vaddvq_u16(vandq_u16(vcgtzq_s16(a), vld1q_u16(LANE_BITS))), r |= (a.v[i] > 0) << i)
OPERATION(Ints, add_products(Ints sums, Shorts a, Shorts b), X86(add_epi32)(sums, X86(madd_epi16)(a, b)),
          vmlal_high_s16(vmlal_s16(sums, vget_low_s16(a), vget_low_s16(b)), a, b), r.v[i] = sums.v[i] + a.v[i] * b.v[i])

static inline Shorts load(const short *from) { Shorts a; memcpy(&a, from, sizeof a); return a; }
static inline void store(short *to, Shorts a) { memcpy(to, &a, sizeof a); }
static inline int32_t dot_product(const short *a, const short *b, int count, int32_t start) {
    Ints sums = {0};
    uint32_t lanes[sizeof sums / 4], total = start;
    for (int i = 0; i < count; i += LANES) sums = add_products(sums, load(a + i), load(b + i));
    memcpy(lanes, &sums, sizeof sums);
    for (size_t i = 0; i < sizeof sums / 4; i++) total += lanes[i];
    return (int32_t)total;
}
