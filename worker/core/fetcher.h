/* Blocks coming in. One that finds no room goes straight to the scratch disk: a fetch that waited
 * for memory could hold up a relay that another worker's memory waits for. */
#pragma once

#include "worker/core/spill.h"

void fetcher_start(struct spill *spill, const struct order_message *message);
/* Frees the memory of the fetch that has got least far, by starting it again towards disk. */
void fetcher_divert(struct spill *spill);

/* From the port: `size` more bytes are in the block's buffer or else in the fetch's `chunk`, and
 * `checksum` is that of all so far. Either call may end the fetch. */
void fetcher_received(struct spill *spill, struct fetch *fetch, int64_t size, uint64_t checksum);
void fetcher_failed(struct spill *spill, struct fetch *fetch, enum fetch_failure failure,
                    const char *message);
