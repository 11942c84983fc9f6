#include "linalg/kernel_call.h"

const char *kernel_call_name(uint16_t kernel)
{
    static const char *const names[KERNEL_COUNT] = {
        [KERNEL_LOAD] = "load",
        [KERNEL_IDENTITY] = "load",
        [KERNEL_COPY] = "copy",
        [KERNEL_LU_LEAF] = "lu-leaf",
        [KERNEL_CHOLESKY_LEAF] = "cholesky-leaf",
        [KERNEL_TILE_LEAF] = "lu-leaf",
        [KERNEL_ELIMINATE] = "eliminate",
        [KERNEL_MULTIPLY] = "multiply",
        [KERNEL_RANK_UPDATE] = "multiply",
        [KERNEL_PERMUTE] = "permute",
        [KERNEL_REORDER] = "permute",
        [KERNEL_ESTIMATE] = "check",
        [KERNEL_RESIDUAL] = "multiply",
        [KERNEL_ENVELOPE] = "check",
        [KERNEL_MAGNITUDE] = "check",
        [KERNEL_PERTURB] = "check",
        [KERNEL_ROW_ORDER] = "permute",
        [KERNEL_EXTRACT_LOWER] = "permute",
        [KERNEL_EXTRACT_UPPER] = "copy",
        [KERNEL_FINISH] = "check",
        [KERNEL_FINISH_FACTOR] = "check",
        [KERNEL_FINISH_ESTIMATE] = "check",
        [KERNEL_FINISH_ERRORS] = "check",
        [KERNEL_FINISH_PRODUCT] = "check",
        [KERNEL_GATHER] = "check",
        [KERNEL_AUDIT] = "check",
        [KERNEL_SELECT] = "check",
    };
    return kernel < KERNEL_COUNT ? names[kernel] : "unknown";
}
