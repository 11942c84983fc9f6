/* Links in a process that is short of descriptors. */
#include "proto/link_private.h"

#include "common/memory.h"
#include "tests/unit/loopback.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS = 128,
    CALLERS = 100
};

struct caller {
    struct link *link;
    bool answered, refused;
};

struct fixture {
    struct loopback loopback;
    struct network *callers_network;
    struct caller callers[CALLERS];
    ARRAY(struct link *) accepted;
    struct rlimit limit;
};

static void on_frame(void *owner, struct link *link, const struct frame *frame)
{
    (void)link, (void)frame;
    ((struct caller *)owner)->answered = true;
}

static void on_closed(void *owner, struct link *link, enum link_end end, const struct error *error)
{
    (void)link, (void)error;
    assert_int_equal(end, LINK_REFUSED);
    *(struct caller *)owner = (struct caller){.answered = true, .refused = true};
}

static const struct link_handler handler = {.frame = on_frame, .closed = on_closed};

static void on_accepted(void *owner, struct link *link)
{
    *ARRAY_PUSH(&((struct fixture *)owner)->accepted) = link;
    link_adopt(link, &handler, NULL);
    link_send(link, FRAME_BASE_CLIENT, NULL, NULL);
}

static int set_up(void **state)
{
    static const struct listener_handler listening = {.accepted = on_accepted};
    struct fixture *fixture = *state = memory_allocate(1, sizeof *fixture);
    loopback_open(&fixture->loopback, &listening, fixture);
    fixture->callers_network = network_create(&fixture->loopback.loop, &fixture->loopback.key);
    getrlimit(RLIMIT_NOFILE, &fixture->limit);
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, fixture->limit.rlim_max});
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    setrlimit(RLIMIT_NOFILE, &fixture->limit);
    for (size_t i = 0; i < CALLERS; i++)
        if (fixture->callers[i].link != NULL)
            link_close(fixture->callers[i].link);
    for (size_t i = 0; i < fixture->accepted.count; i++)
        link_close(fixture->accepted.items[i]);
    loopback_close(&fixture->loopback);
    network_destroy(fixture->callers_network);
    free(fixture->accepted.items);
    free(fixture);
    return 0;
}

static struct caller *call(struct fixture *fixture, size_t index, enum link_role role)
{
    assert_true(index < CALLERS);
    struct caller *caller = &fixture->callers[index];
    caller->link = link_connect(fixture->callers_network, &fixture->loopback.address,
                                &(struct hello){.role = role}, &handler, caller);
    return caller;
}

static bool is_let_in(struct fixture *fixture, size_t index, enum link_role role)
{
    const struct caller *caller = call(fixture, index, role);
    RUN_UNTIL(&fixture->loopback, caller->answered);
    return !caller->refused;
}

static void clients_leave_places_to_workers(void **state)
{
    struct fixture *fixture = *state;
    size_t clients = 0;
    while (is_let_in(fixture, clients, LINK_CLIENT))
        clients++;
    assert_in_range(clients, DESCRIPTORS / 4, DESCRIPTORS / 2);
    assert_true(is_let_in(fixture, clients + 1, LINK_CONTROL));
}

/* Returns how often the loop turned. */
static int run_for(struct loopback *loopback, uint64_t milliseconds)
{
    int turns = 0;
    for (uint64_t end = uv_now(&loopback->loop) + milliseconds; uv_now(&loopback->loop) < end;
         turns++)
        loopback_turn(loopback);
    return turns;
}

/* With none free, the dial has to wait; with one, the listener has to. */
static void both_ends_wait_for_a_descriptor_without_spinning(void **state)
{
    struct fixture *fixture = *state;
    int taken[DESCRIPTORS] = {0}, count = 0;
    while ((taken[count] = open("/dev/null", O_RDONLY)) >= 0)
        count++;
    const struct caller *caller = call(fixture, 0, LINK_CONTROL);
    for (int end = 0; end < 2; end++) {
        assert_in_range(run_for(&fixture->loopback, 2 * (uint64_t)LINK_TICK_MILLISECONDS), 1, 100);
        assert_false(caller->answered);
        close(taken[--count]);
    }
    RUN_UNTIL(&fixture->loopback, caller->answered);
    assert_false(caller->refused);
    while (count > 0)
        close(taken[--count]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(clients_leave_places_to_workers),
        TEST(both_ends_wait_for_a_descriptor_without_spinning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
