#include "linalg/kernels/product.h"

#include "linalg/kernels/small_gemm.h"
#include "linalg/kernels/triangle.h"

#include <cblas.h>

enum {
    NARROWEST_PIECE = 32,
    SMALL_TRIANGLE = 128 /* past this order, small_gemm outruns dsyrk */
};

struct product {
    struct matrix c, a, b;
    element sign;
    bool upper;
    int64_t row_pieces, column_pieces;
};

static enum CBLAS_TRANSPOSE orientation(struct matrix matrix)
{
    return matrix.transposed ? CblasTrans : CblasNoTrans;
}

static void multiply(struct matrix c, element sign, struct matrix a, struct matrix b)
{
    if (c.rows == 0 || c.columns == 0 || a.columns == 0)
        return;
    if (c.columns == 1) {
        struct matrix stored = a.transposed ? matrix_transpose(a) : a;
        BLAS(gemv)
        (CblasColMajor, orientation(a), stored.rows, stored.columns, sign, a.values, a.ld, b.values,
         b.transposed ? b.ld : 1, 1, c.values, 1);
        return;
    }
    if (small_gemm_pays()) {
        small_gemm(c, sign, a, b);
        return;
    }
    BLAS(gemm)
    (CblasColMajor, orientation(a), orientation(b), c.rows, c.columns, a.columns, sign, a.values,
     a.ld, b.values, b.ld, 1, c.values, c.ld);
}

static void multiply_piece(void *context, int64_t piece)
{
    const struct product *product = context;
    int64_t across = product->column_pieces;
    struct range rows = parallel_range(product->c.rows, product->row_pieces, piece / across);
    struct range columns = parallel_range(product->c.columns, across, piece % across);
    multiply(matrix_part(product->c, rows.first, columns.first, rows.count, columns.count),
             product->sign, matrix_rows(product->a, rows.first, rows.count),
             matrix_columns(product->b, columns.first, columns.count));
}

/* A narrow product takes the time of reading `a`, not of its flops. */
static double effort(struct matrix c, struct matrix a)
{
    return 2.0 * (double)c.rows * (double)a.columns * (double)larger(c.columns, NARROWEST_PIECE);
}

void product_add(struct parallel parallel, struct matrix c, element sign, struct matrix a,
                 struct matrix b)
{
    if (c.transposed) {
        product_add(parallel, matrix_transpose(c), sign, matrix_transpose(b), matrix_transpose(a));
        return;
    }
    /* Each piece packs its own operands, which costs least when the pieces are square. */
    struct product product = {c, a, b, sign, .row_pieces = 1, .column_pieces = 1};
    int64_t pieces = parallel_pieces(parallel, effort(c, a));
    while (product.row_pieces * product.column_pieces < pieces) {
        int64_t m = c.rows / product.row_pieces, n = c.columns / product.column_pieces;
        if (larger(m, n) < 2 * NARROWEST_PIECE)
            break;
        *(m >= n ? &product.row_pieces : &product.column_pieces) *= 2;
    }
    parallel_run(parallel, product.row_pieces * product.column_pieces, multiply_piece, &product);
}

void product_add_triangle_by_halves(struct matrix c, bool upper, element sign, struct matrix a,
                                    int64_t smallest)
{
    if (c.rows <= smallest) {
        BLAS(syrk)
        (CblasColMajor, upper ? CblasUpper : CblasLower, orientation(a), c.rows, a.columns, sign,
         a.values, a.ld, 1, c.values, c.ld);
        return;
    }
    int64_t half = triangle_half(c.rows, NARROWEST_PIECE), rest = c.rows - half;
    struct matrix top = matrix_rows(a, 0, half), bottom = matrix_rows_from(a, half);
    product_add_triangle_by_halves(matrix_part(c, 0, 0, half, half), upper, sign, top, smallest);
    if (upper)
        multiply(matrix_part(c, 0, half, half, rest), sign, top, matrix_transpose(bottom));
    else
        multiply(matrix_part(c, half, 0, rest, half), sign, bottom, matrix_transpose(top));
    product_add_triangle_by_halves(matrix_part(c, half, half, rest, rest), upper, sign, bottom,
                                   smallest);
}

/* One strip of columns, the longest first. */
static void multiply_strip(void *context, int64_t piece)
{
    const struct product *product = context;
    struct matrix c = product->c, a = product->a;
    int64_t strips = product->column_pieces;
    struct range strip =
        parallel_range(c.columns, strips, product->upper ? strips - 1 - piece : piece);
    int64_t end = strip.first + strip.count;
    struct range rest =
        product->upper ? (struct range){0, strip.first} : (struct range){end, c.rows - end};
    struct matrix own = matrix_rows(a, strip.first, strip.count);
    product_add_triangle_by_halves(
        matrix_part(c, strip.first, strip.first, strip.count, strip.count), product->upper,
        product->sign, own, small_gemm_pays() ? SMALL_TRIANGLE : strip.count);
    multiply(matrix_part(c, rest.first, strip.first, rest.count, strip.count), product->sign,
             matrix_rows(a, rest.first, rest.count), matrix_transpose(own));
}

void product_add_triangle(struct parallel parallel, struct matrix c, bool upper, element sign,
                          struct matrix a)
{
    /* Strips are uneven, so each thread gets two. */
    int64_t strips = 2 * parallel_pieces(parallel, effort(c, a) / 2) - 1;
    strips = smaller(strips, divide_up(c.columns, NARROWEST_PIECE));
    struct product product = {c, a, .sign = sign, .upper = upper, .column_pieces = strips};
    parallel_run(parallel, strips, multiply_strip, &product);
}
