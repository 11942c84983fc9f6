#include "common/threads.h"

#include "common/memory.h"

#include <pthread.h>
#include <stdlib.h>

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
