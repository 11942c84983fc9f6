/* A square matrix in a file times a few vectors, in one pass on all threads. */
#pragma once

#include "common/matrix_file.h"

enum {
    THIN_SIGNED = 14,
    THIN_ABSOLUTE = 3
};

/* One entry of each vector. */
struct thin_row {
    double plain[THIN_SIGNED];      /* these meet the matrix's entries */
    double absolute[THIN_ABSOLUTE]; /* and these their magnitudes */
};

/* scale * (the file's matrix) + shift * I */
struct thin_matrix {
    const char *name; /* for messages */
    const struct matrix_file *file;
    double scale, shift;
    int threads;
};

/* Both arrays have a row for each of the matrix's. NaN or Inf in the file is bad input. */
bool thin_product(const struct thin_matrix *matrix, bool transpose, const struct thin_row *vectors,
                  struct thin_row *product, struct error *error);
