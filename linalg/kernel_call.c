#include "linalg/kernel_call.h"

const char *kernel_call_name(uint16_t kernel)
{
    static const char *const names[KERNEL_COUNT] = {
        [KERNEL_LOAD] = "load",
        [KERNEL_LOAD_RIGHT_SIDES] = "load",
        [KERNEL_IDENTITY] = "load",
        [KERNEL_COPY] = "copy",
        [KERNEL_ADD] = "copy",
        [KERNEL_GETRF] = "lu-leaf",
        [KERNEL_POTRF] = "cholesky-leaf",
        [KERNEL_INVERT_TILE] = "lu-leaf",
        [KERNEL_TRSM_UPDATE] = "eliminate",
        [KERNEL_GEMM] = "multiply",
        [KERNEL_SYRK] = "multiply",
        [KERNEL_PERMUTE_ROWS] = "permute",
        [KERNEL_PERMUTE_COLUMNS] = "permute",
        [KERNEL_ORDER_COLUMNS] = "permute",
        [KERNEL_RESTORE_ROWS] = "permute",
        [KERNEL_SAMPLE] = "check",
        [KERNEL_RESAMPLE] = "check",
        [KERNEL_RESIDUAL] = "multiply",
        [KERNEL_ENVELOPE] = "check",
        [KERNEL_MAGNITUDE] = "check",
        [KERNEL_PERTURB] = "check",
        [KERNEL_ROW_ORDER] = "permute",
        [KERNEL_EXTRACT_LOWER] = "permute",
        [KERNEL_EXTRACT_UPPER] = "copy",
        [KERNEL_FINISH_SOLUTION] = "check",
        [KERNEL_FINISH_INVERSE] = "check",
        [KERNEL_FINISH_TILE] = "check",
        [KERNEL_FINISH_FACTOR] = "check",
        [KERNEL_FINISH_ESTIMATE] = "check",
        [KERNEL_FINISH_ERRORS] = "check",
        [KERNEL_FINISH_PRODUCT] = "check",
        [KERNEL_MAX_NORM] = "check",
        [KERNEL_GATHER] = "check",
        [KERNEL_CHECK_SUMS] = "check",
        [KERNEL_SELECT] = "check",
    };
    return kernel < KERNEL_COUNT ? names[kernel] : "unknown";
}
