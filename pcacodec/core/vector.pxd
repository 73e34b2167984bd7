# The vector operations of vector.h. All builds give the same results; only the number of lanes differs.

cdef extern from "pcacodec/core/vector.h" nogil:
    const bint CPU_HAS_SSSE3, CPU_HAS_AVX2, CPU_HAS_AVX512, CPU_HAS_NEON

    ctypedef struct Shorts:  # LANES int16 numbers
        pass
    enum: LANES  # 1, 8, 16 or 32

    Shorts load(const short* source) noexcept
    void store(short* target, Shorts a) noexcept
    Shorts splat(short x) noexcept  # x in every lane
    Shorts add(Shorts a, Shorts b) noexcept  # wraps
    Shorts multiply(Shorts a, Shorts b) noexcept  # (a * b + 2**14) >> 15. CPUs disagree if both are -32768.
    Shorts minimum(Shorts a, Shorts b) noexcept
    Shorts shift_left(Shorts a, int bits) noexcept  # wraps
    Shorts shift_right(Shorts a, int bits) noexcept  # keeps the sign
    unsigned int positive_lanes(Shorts a) noexcept  # bit i says whether lane i is above zero

    ctypedef struct Ints:  # int32 sums, which wrap
        pass

    Ints splat_int(int x) noexcept
    Ints add_products(Ints sums, Shorts a, Shorts b) noexcept  # adds each a * b to one of the sums
    int sum_lanes(Ints sums) noexcept

    void prefetch(const void* address) noexcept  # asks for a cache line without waiting for it
