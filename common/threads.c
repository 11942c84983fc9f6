#include "common/threads.h"

#include "common/machine.h"
#include "common/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    SMALL_STACK_BYTES = 1 << 20
};

void threads_run(int count, void *(*body)(void *context), void *context)
{
    pthread_t *others = memory_allocate(count, sizeof *others);
    int started = 0;
    while (started < count - 1 && pthread_create(&others[started], NULL, body, context) == 0)
        started++;
    body(context);
    for (int i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    free(others);
}

void threads_spare_address_space(void)
{
    if (machine_address_limit() == INT64_MAX)
        return;
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}
