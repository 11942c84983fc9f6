/* The meaning of a `struct kernel_call`, which planners and kernels share.
 *
 * Kernels see a block as a column-major matrix: a line is a column, and its entries are the last
 * `length` doubles of the line. In a panel, the doubles before them are the column's header. */
#pragma once

#include "common/random.h"
#include "proto/task.h"

/* Each entry gives (arguments) operands -> outputs other than the state, with optional ones in
 * brackets. S is the equilibrated matrix, u a probe vector, and z = u^T S. */
enum kernel_id {
    /* (row, column) source, survey. The state becomes that part of the matrix. */
    KERNEL_LOAD,
    /* (row, column) survey, [L]. The state becomes columns of the identity, with the first one in
     * its `row`. They stand for the columns from `column` on, or for those that L's leaf chose. */
    KERNEL_IDENTITY,
    /* block. The state becomes the block or, with CALL_ACCUMULATE, has it added. */
    KERNEL_COPY,
    /* (row) -> L, U, [row numbers]. Factors the state from `row` down, with partial pivoting. */
    KERNEL_LU_LEAF,
    /* (row). Factors the state in place. Its top is the diagonal block at `row` of the matrix. */
    KERNEL_CHOLESKY_LEAF,
    /* (row) tile -> L^-1, U^-1, P. The state is scratch. */
    KERNEL_TILE_LEAF,
    /* (row) factor panel. One stage of a triangular solve of the state: permute, substitute and
     * multiply. The panel's diagonal block meets the state at `row`. */
    KERNEL_ELIMINATE,
    /* A, B. state += A B. */
    KERNEL_MULTIPLY,
    /* (first, row) A. state += A[first:] A[first + row:]^T, of which the square at the state's
     * `row` gets only one triangle. */
    KERNEL_RANK_UPDATE,
    /* tile, P. state = P tile or, with CALL_TRANSPOSE_A, tile P. */
    KERNEL_PERMUTE,
    /* survey. The state becomes a probe vector. With CALL_ACCUMULATE it becomes the column of the
     * identity that has its one where the state is largest. */
    KERNEL_ESTIMATE,
    /* survey, final row numbers -> u[p]. The state becomes p, as a result. */
    KERNEL_ROW_ORDER,
    /* (row) L, its leaf's row numbers, final row numbers. The state becomes columns of the whole L,
     * from the diagonal at `row` down. */
    KERNEL_EXTRACT_LOWER,
    /* U, survey. The state becomes columns of the whole U, down to the diagonal. */
    KERNEL_EXTRACT_UPPER,
    /* (row, column) survey, [weights] -> [mirror image], [tally], [empty result]. Multiplies the
     * state's columns by z or by the weights, and makes a result of it by undoing the scaling. */
    KERNEL_FINISH,
    /* (row, column) survey -> [mirror image]. Makes a result of a tile of a product C, and reports
     * its share of u^T C v. With CALL_TRANSPOSE_A it is a tile of C^T, and only the image counts.
     */
    KERNEL_FINISH_PRODUCT,
    /* tally. Adds it to the state, which is a tally of every column in order. */
    KERNEL_GATHER,
    /* survey -> the diagonal or an empty result. Compares the state, a tally, with u. */
    KERNEL_AUDIT,
    /* (row) survey, an audited tally. The state becomes, from `row` down, the columns of the
     * identity at which each probe found the worst residual. */
    KERNEL_SELECT,
    KERNEL_COUNT
};

/* A flag means the same to every kernel that heeds it. */
enum call_flag {
    CALL_ACCUMULATE = 1 << 0, /* the state holds a value already */
    CALL_SUBTRACT = 1 << 1,
    CALL_TRANSPOSE_A = 1 << 2, /* of the first operand */
    CALL_TRANSPOSE_B = 1 << 3,
    CALL_UPPER = 1 << 4,    /* the triangle that counts */
    CALL_PIVOTED = 1 << 5,  /* the panel is an L: it has a unit diagonal and row swaps */
    CALL_NUMBERED = 1 << 6, /* the state's last column holds each row's original number */
    CALL_IDENTITY = 1 << 7, /* the state is columns of the identity, or has been solved from them */
    CALL_CHECKED = 1 << 8,  /* the state's headers say what z times each column must come to */
    CALL_MIRRORED = 1 << 9, /* the state is on or above the diagonal of a symmetric result */
    CALL_TALLIED = 1 << 10, /* the last output is a tally */
    CALL_IN_ORDER = 1 << 11, /* the state is the result's columns from `column` on */
    CALL_TOLERANT = 1 << 12, /* a zero pivot does not halt the job */
    /* The bits from here up are the base-2 logarithm of the number of threads to cut a step up for.
     * The plan fixes it, so that a step gives the same bits on a worker of any size. */
    CALL_SPREAD_SHIFT = 13
};

enum {
    PROBES = 2
};

enum header_slot {
    HEADER_COLUMN,   /* in the result; in L, the original number of the pivot's row */
    HEADER_PIVOT,    /* in L: the row, counted from the diagonal block, that was swapped in */
    HEADER_EXPECTED, /* one for each probe */
    HEADER_WEIGHED = HEADER_EXPECTED + PROBES, /* likewise; from here on, set by the last step */
    HEADER_NORM = HEADER_WEIGHED + PROBES,
    HEADER_LARGEST,
    HEADER_SIZE
};

/* The columns of the survey file. Blocks of weights, and tallies, also start with the probes. */
enum survey_column {
    SURVEY_Z,
    SURVEY_ROW_FACTORS = SURVEY_Z + PROBES,
    SURVEY_COLUMN_FACTORS,
    SURVEY_CONSTANTS,
    SURVEY_COLUMNS
};

enum survey_constant {
    CONSTANT_SCALE,
    CONSTANT_SHIFT,
    CONSTANT_SEED,
    CONSTANT_EQUILIBRATED, /* if 0, every factor is 1 and need not be there */
    CONSTANT_COUNT
};

/* A tally has a row for each of some columns of a result, with sums over part of that column. */
enum tally_column {
    TALLY_WEIGHED,
    TALLY_NORM = TALLY_WEIGHED + PROBES,
    TALLY_DIAGONAL,
    TALLY_COLUMN,
    TALLY_COLUMNS
};

/* An outcome's numbers are finite: DBL_MAX stands for an overflow or a NaN. */
enum outcome_number {
    OUTCOME_LOG_DET,                   /* a leaf's share */
    OUTCOME_NEGATIVE,                  /* 1 if that share is negative */
    OUTCOME_COLUMN,                    /* from 1: the first unusable pivot, or the worst residual */
    OUTCOME_LARGEST,                   /* magnitude in U or in the result */
    OUTCOME_RESIDUAL,                  /* the largest of any column */
    OUTCOME_NORM,                      /* the largest 1-norm of a column, before unscaling */
    OUTCOME_WEIGHED = OUTCOME_LOG_DET, /* of a product: one for each probe */
};

/* An entry of u. Its magnitude is from 1/2 to 1, so that no row is probed weakly. */
static inline double probe_entry(uint32_t seed, int probe, int64_t row)
{
    uint64_t state = random_mix((uint64_t)seed * PROBES + probe, row);
    double entry = random_uniform(&state);
    return entry < 0.5 ? entry - 1 : entry;
}

/* A short static name for the kind of task, such as "lu-leaf". Several kernels may share one. */
const char *kernel_call_name(uint16_t kernel);
