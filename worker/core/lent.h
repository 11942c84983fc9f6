/* The inputs and outputs of `invctl run`, which workers inherit and use where they lie. */
#pragma once

#include "worker/core/spill.h"

struct lent_files {
    struct spill *spill;
    bool allowed, writing;
    ARRAY(struct order_message) writes;
    size_t next_write;
};

/* These carry out ORDER_READ and ORDER_WRITE. */
void lent_read(struct lent_files *lent, const struct order_message *message);
void lent_write(struct lent_files *lent, const struct order_message *message);

/* Forgets the writes that have not begun. */
void lent_forget_writes(struct lent_files *lent);
