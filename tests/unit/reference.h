/* Linear algebra in 113 bits, against which float64 results are measured. Column-major. */
#pragma once

#include <float.h>
#include <stdint.h>

#if LDBL_MANT_DIG >= 113
typedef long double wide;
#else
typedef __float128 wide;
#endif

static inline wide wide_abs(wide value)
{
    return value < 0 ? -value : value;
}

/* The caller frees every matrix that is returned. */
wide *reference_from(const double *values, int64_t count);

/* Of an m x k and a k x n matrix. */
wide *reference_product(const wide *a, const wide *b, int64_t m, int64_t k, int64_t n);

/* By Gauss-Jordan elimination with complete pivoting. Returns NULL if a pivot is zero. */
wide *reference_inverse(const wide *a, int64_t n, wide *determinant);

/* Sets L^-1 and U^-1, where a = L U without pivoting. */
void reference_inverse_factors(const wide *a, int64_t n, wide **lower, wide **upper);

/* The correct digits of `values`, relative to the largest entry of `truth`: from 0 to 15.95. */
double reference_digits(const wide *values, const wide *truth, int64_t count);
