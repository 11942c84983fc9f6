/* The meaning of a `struct kernel_call`, which planners and kernels share. */
#pragma once

#include "proto/task.h"

enum kernel_id {
    KERNEL_LOAD,
    KERNEL_LU_LEAF,
    KERNEL_MULTIPLY,
    KERNEL_COUNT
};

/* A short static name for the kind of task, such as "lu-leaf". Several kernels may share one. */
const char *kernel_call_name(uint16_t kernel);
