#include "proto/kernel_call.h"

const char *kernel_call_name(uint16_t kernel)
{
    static const char *const names[KERNEL_COUNT] = {
        [KERNEL_LOAD] = "load",
        [KERNEL_LU_LEAF] = "lu-leaf",
        [KERNEL_MULTIPLY] = "multiply",
    };
    return kernel < KERNEL_COUNT ? names[kernel] : "unknown";
}
