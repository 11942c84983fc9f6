/* Times pdgetrf + pdgetri on a random matrix that is already distributed, and prints JSON.
 * Usage: mpirun -np (ROWS * COLUMNS) scalapack ORDER ROWS COLUMNS BLOCK */
#include <cblas.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* ScaLAPACK has no C header. */
void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridinfo(int context, int *rows, int *columns, int *row, int *column);
void Cblacs_barrier(int context, const char *scope);
void Cblacs_exit(int keep_mpi);
int numroc_(const int *n, const int *block, const int *process, const int *first, const int *count);
void descinit_(int *descriptor, const int *m, const int *n, const int *row_block,
               const int *column_block, const int *first_row, const int *first_column,
               const int *context, const int *lda, int *info);
void pdgetrf_(const int *m, const int *n, double *a, const int *i, const int *j,
              const int *descriptor, int *pivots, int *info);
void pdgetri_(const int *n, double *a, const int *i, const int *j, const int *descriptor,
              const int *pivots, double *work, const int *work_size, int *integer_work,
              const int *integer_work_size, int *info);

static const int zero = 0, one = 1;

static void require(int condition, const char *step)
{
    if (!condition) {
        fprintf(stderr, "scalapack: %s failed\n", step);
        exit(1);
    }
}

static void *allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    require(memory != NULL, "calloc");
    return memory;
}

static double time_together(int context)
{
    struct timespec now;
    Cblacs_barrier(context, "All");
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void invert(int n, double *a, const int *descriptor, int *pivots)
{
    int info, query = -1, integer_size;
    double wanted;
    pdgetrf_(&n, &n, a, &one, &one, descriptor, pivots, &info);
    require(info == 0, "pdgetrf");
    pdgetri_(&n, a, &one, &one, descriptor, pivots, &wanted, &query, &integer_size, &query, &info);
    int size = (int)ceil(wanted);
    double *work = allocate(size, sizeof *work);
    int *integers = allocate(integer_size, sizeof *integers);
    pdgetri_(&n, a, &one, &one, descriptor, pivots, work, &size, integers, &integer_size, &info);
    require(info == 0, "pdgetri");
    free(work);
    free(integers);
}

int main(int argc, char **argv)
{
    require(argc == 5, "reading ORDER ROWS COLUMNS BLOCK");
    int n = atoi(argv[1]), rows = atoi(argv[2]), columns = atoi(argv[3]), block = atoi(argv[4]);
    int context, row, column, info, descriptor[9];
    Cblacs_get(-1, 0, &context);
    Cblacs_gridinit(&context, "Row", rows, columns);
    Cblacs_gridinfo(context, &rows, &columns, &row, &column);

    /* The padding keeps columns from sharing cache sets when the order is a power of two. */
    int lda = numroc_(&n, &block, &row, &zero, &rows) + 8;
    int64_t count = (int64_t)lda * numroc_(&n, &block, &column, &zero, &columns);
    descinit_(descriptor, &n, &n, &block, &block, &zero, &zero, &context, &lda, &info);
    require(info == 0, "descinit");
    double *a = allocate(count, sizeof *a);
    int *pivots = allocate(n + block, sizeof *pivots);
    srand48(row * columns + column);
    for (int64_t i = 0; i < count; i++)
        a[i] = 2 * drand48() - 1;

    double start = time_together(context);
    invert(n, a, descriptor, pivots);
    double seconds = time_together(context) - start;
    if (row == 0 && column == 0)
        printf("{\"compute\": %.6f, \"blas\": \"%s\"}\n", seconds, openblas_get_config());
    free(a);
    free(pivots);
    Cblacs_exit(0);
    return 0;
}
