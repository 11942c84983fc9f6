#include "worker/blas_environment.h"

#include "common/memory.h"

#include <cblas.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

static const char *best_core_type(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "Haswell";
#endif
    return NULL;
}

static bool has_old_kernels(void)
{
    static const char *const old[] = {"Katmai", "Prescott", "Core2",     "Penryn",
                                      "Atom",   "Nehalem",  "Barcelona", "Opteron"};
    for (size_t i = 0; i < COUNT_OF(old); i++)
        if (strcasecmp(openblas_get_corename(), old[i]) == 0)
            return true;
    return false;
}

void blas_environment_settle(char **argv)
{
    const char *threads = getenv("OPENBLAS_NUM_THREADS");
    bool threaded =
        openblas_get_num_threads() > 1 && (threads == NULL || strcmp(threads, "1") != 0);
    bool slow =
        getenv("OPENBLAS_CORETYPE") == NULL && has_old_kernels() && best_core_type() != NULL;
    char program[PATH_MAX];
    if ((!threaded && !slow) || uv_exepath(program, &(size_t){sizeof program}) != 0)
        return;
    setenv("OPENBLAS_NUM_THREADS", "1", true);
    if (slow)
        setenv("OPENBLAS_CORETYPE", best_core_type(), true);
    execv(program, argv);
}
