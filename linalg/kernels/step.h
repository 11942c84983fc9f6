/* A task as its kernel sees it. linalg/kernel_call.h says what each kernel computes. A kernel
 * returns false, before it writes anything, if the call does not fit the sizes of the blocks. */
#pragma once

#include "linalg/kernel_call.h"
#include "linalg/kernels/crew.h"

struct step {
    uint32_t flags;
    const int32_t *arguments; /* none is negative */
    struct view state;        /* has room for headers */
    struct view operands[STEP_OPERANDS];
    struct view outputs[CHAIN_OUTPUTS]; /* those that are not the state */
    uint32_t operand_count, output_count;
    struct crew crew;
    struct outcome *outcome; /* zeroed */
};

bool step_load(const struct step *step);
bool step_load_right_sides(const struct step *step);
bool step_identity(const struct step *step);
bool step_copy(const struct step *step);
bool step_add(const struct step *step);
bool step_getrf(const struct step *step);
bool step_potrf(const struct step *step);
bool step_invert_tile(const struct step *step);
bool step_trsm_update(const struct step *step);
bool step_gemm(const struct step *step);
bool step_syrk(const struct step *step);
bool step_permute_rows(const struct step *step);
bool step_permute_columns(const struct step *step);
bool step_order_columns(const struct step *step);
bool step_restore_rows(const struct step *step);
bool step_sample(const struct step *step);
bool step_resample(const struct step *step);
bool step_residual(const struct step *step);
bool step_envelope(const struct step *step);
bool step_magnitude(const struct step *step);
bool step_perturb(const struct step *step);
bool step_row_order(const struct step *step);
bool step_extract_lower(const struct step *step);
bool step_extract_upper(const struct step *step);
bool step_finish_solution(const struct step *step);
bool step_finish_inverse(const struct step *step);
bool step_finish_tile(const struct step *step);
bool step_finish_factor(const struct step *step);
bool step_finish_estimate(const struct step *step);
bool step_finish_errors(const struct step *step);
bool step_finish_product(const struct step *step);
bool step_max_norm(const struct step *step);
bool step_gather(const struct step *step);
bool step_audit(const struct step *step);
bool step_select(const struct step *step);

/* Whether the call has any of these flags. */
static inline bool step_has(const struct step *step, unsigned flags)
{
    return (step->flags & flags) != 0;
}

/* The operand, transposed if the call has this flag. */
static inline struct view step_operand(const struct step *step, int index, unsigned transposing)
{
    struct view operand = step->operands[index];
    return step_has(step, transposing) ? view_transpose(operand) : operand;
}

static inline bool panel_has_headers(struct view block)
{
    return block.stride - block.rows >= HEADER_SIZE;
}

static inline double *panel_header(struct view block, int64_t j)
{
    return view_at(view_headers(block), 0, j);
}

/* Zeroes a whole block, with its headers. */
static inline void panel_clear(struct crew crew, struct view block)
{
    block = view_headers(block);
    block.rows = block.stride;
    crew_clear(crew, block);
}

/* Clears the headers of a whole block, and gives its columns the numbers from `first` on. */
static inline void panel_number_columns(struct view block, int64_t first)
{
    view_clear(view_headers(block));
    for (int64_t j = 0; j < block.columns; j++)
        panel_header(block, j)[HEADER_COLUMN] = (double)(first + j);
}

/* An index that was stored in a block. A damaged one stays in bounds, and fails the job's check. */
static inline int64_t stored_index(double value, int64_t bound)
{
    return value >= 0 && value < (double)bound ? (int64_t)value : 0;
}

/* Keeps the larger of the two, and treats a NaN as the largest of all. */
static inline bool raise_to(double *number, double value)
{
    bool raised = !(value <= *number);
    if (raised)
        *number = isnan(value) ? INFINITY : value;
    return raised;
}
