/* The type of the entries. But for kernel.c, this folder is a template over it, to be compiled once
 * for each type. An instance is entered by TYPED(step_run), so its other symbols can be made local.
 * Whatever the type, the prescan, weights and all sums for the check are doubles, and pivots and
 * row and column numbers are int32_t. */
#pragma once

#include "common/shape.h"

#include <float.h>
#include <math.h>

typedef double element;
typedef int64_t element_bits; /* a signed integer of the same size */

#define ELEMENT_TYPE ELEMENT_FLOAT64
#define ELEMENT_MAX DBL_MAX
#define ELEMENT_MIN DBL_MIN
#define ELEMENT_MODERATE 0x1p200 /* within this factor of 1, a column needs no scaling */
#define ELEMENT_MAGNITUDE_BITS INT64_MAX
#define ELEMENT_SMALL_GEMM 1 /* small_gemm.c is tuned for this type */
#define BLAS(routine) cblas_d##routine
#define TYPED(name) name##_float64

static inline double element_abs(element entry)
{
    return fabs(entry);
}
