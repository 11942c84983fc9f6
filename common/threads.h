/* One function on several threads. */
#pragma once

/* Calls body(context) on the caller's thread and up to `count` - 1 others, and waits for all. Fewer
 * may start, so the calls must share the work out among themselves. */
void threads_run(int count, void *(*body)(void *context), void *context);

/* Under `ulimit -v`, gives later threads small stacks and no heap of their own, which would take
 * 72 MiB for each. Call it before any is started. */
void threads_spare_address_space(void);
