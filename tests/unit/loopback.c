#include "tests/unit/loopback.h"

enum {
    DEADLINE_MILLISECONDS = 30000,
    LONGEST_TURN_MILLISECONDS = 20
};

static void on_deadline(uv_timer_t *timer)
{
    (void)timer;
    fail_msg("the awaited condition never came about");
}

/* What a test waits for may have come about just before the loop goes to sleep. */
static void on_nudge(uv_timer_t *timer)
{
    (void)timer;
}

void loopback_open(struct loopback *loopback, const struct listener_handler *handler, void *owner)
{
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    *loopback = (struct loopback){.key = {{1, 2, 3}}, .address = {"127.0.0.1", 0}};
    uv_loop_init(&loopback->loop);
    uv_timer_init(&loopback->loop, &loopback->deadline);
    uv_timer_init(&loopback->loop, &loopback->nudge);
    uv_timer_start(&loopback->deadline, on_deadline, DEADLINE_MILLISECONDS, 0);
    uv_timer_start(&loopback->nudge, on_nudge, 0, LONGEST_TURN_MILLISECONDS);
    loopback->network = network_create(&loopback->loop, &loopback->key);
    int descriptor = listener_bind(&loopback->address, 1, &error);
    assert_true(descriptor >= 0);
    loopback->listener = listener_open(loopback->network, descriptor,
                                       &(struct hello){.name = "host"}, handler, owner);
}

void loopback_close(struct loopback *loopback)
{
    listener_close(loopback->listener);
    uv_unref((uv_handle_t *)&loopback->deadline);
    uv_close((uv_handle_t *)&loopback->nudge, NULL);
    uv_run(&loopback->loop, UV_RUN_DEFAULT);
    uv_close((uv_handle_t *)&loopback->deadline, NULL);
    uv_run(&loopback->loop, UV_RUN_DEFAULT);
    network_destroy(loopback->network);
    assert_int_equal(uv_loop_close(&loopback->loop), 0);
}

void loopback_turn(struct loopback *loopback)
{
    uv_run(&loopback->loop, UV_RUN_ONCE);
}
