/* A loop with a listener on the loopback interface, for tests of links and of what uses them. */
#pragma once

#include "proto/link.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct loopback {
    uv_loop_t loop;
    uv_timer_t deadline, nudge;
    struct key key;
    struct network *network;
    struct listener *listener;
    struct address address;
};

void loopback_open(struct loopback *loopback, const struct listener_handler *handler, void *owner);

/* Fails the test if anything is left open. */
void loopback_close(struct loopback *loopback);

/* Waits for something to happen. Fails the test once it has run for half a minute. */
void loopback_turn(struct loopback *loopback);

#define RUN_UNTIL(loopback, condition)                                                             \
    while (!(condition))                                                                           \
    loopback_turn(loopback)
