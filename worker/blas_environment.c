#include "worker/blas_environment.h"

#include "common/memory.h"
#include "proto/control.h"
#include "proto/worker_size.h"

#include <cblas.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ONE_THREAD "OPENBLAS_NUM_THREADS=1"

/* OpenBLAS exports these, but has them in no header. A buffer that is freed stays mapped. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

/* Returns only if that fails. By the program's path, so that the process keeps its name. */
static void run_again(char **argv, char **environment)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        execve(program, argv, environment);
}

/* As it is loaded, OpenBLAS starts a thread for each core, and ends the process with SIGINT if it
 * cannot. This runs before that, and before the C library would heed setenv. */
static void forgo_blas_threads(int argc, char **argv, char **environment)
{
    (void)argc;
    const size_t name_length = strlen(ONE_THREAD) - 1;
    size_t count = 0, place = 0;
    while (environment[count] != NULL)
        count++;
    while (place < count && strncmp(environment[place], ONE_THREAD, name_length) != 0)
        place++;
    if (place < count && strcmp(environment[place], ONE_THREAD) == 0)
        return;
    char **changed = memory_allocate(count + 2, sizeof *changed);
    memcpy(changed, environment, count * sizeof *changed);
    changed[place] = (char[]){ONE_THREAD};
    run_again(argv, changed);
    free(changed);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const before_libraries)(int, char **,
                                                            char **) = forgo_blas_threads;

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
    if (getenv("OPENBLAS_CORETYPE") != NULL || !has_old_kernels() || best_core_type() == NULL)
        return;
    setenv("OPENBLAS_CORETYPE", best_core_type(), true);
    run_again(argv, environ);
}

static bool can_map_buffer(void)
{
    void *trial =
        mmap(NULL, BLAS_BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, BLAS_BUFFER_BYTES) == 0;
}

bool blas_environment_claim_buffers(int64_t threads, struct error *error)
{
    void *buffers[WORKER_THREAD_LIMIT];
    int64_t claimed = 0;
    while (claimed < threads && can_map_buffer())
        buffers[claimed++] = blas_memory_alloc(0);
    for (int64_t i = 0; i < claimed; i++)
        blas_memory_free(buffers[i]);
    return claimed == threads ||
           error_set(error, STATUS_FAILED,
                     "the system refuses the 128 MiB of address space that OpenBLAS maps for each "
                     "thread; lower --threads, or see `ulimit -v` and vm.overcommit_memory");
}
