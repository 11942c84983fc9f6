/* Whether a matrix equals its transpose. */
#pragma once

#include "common/matrix_file.h"

/* Sets `*symmetric` if the matrix is square and every entry compares equal to its mirror image. It
 * stops at the first difference and takes under 40 MiB. Any thread may call it; it blocks. */
bool matrix_file_is_symmetric(const struct matrix_file *file, bool *symmetric, struct error *error);

/* The same for whether every entry off the diagonal of a square matrix is zero. */
bool matrix_file_is_diagonal(const struct matrix_file *file, bool *diagonal, struct error *error);
