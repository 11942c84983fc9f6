#include "proto/link_private.h"

#include "tests/unit/loopback.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

struct end {
    struct link *link;
    int frames, drains;
    size_t bytes;
    bool opened, closed;
    enum link_end how;
    struct error error;
};

struct fixture {
    struct loopback loopback;
    struct end caller, host;
    struct error rejection;
};

static void on_opened(void *owner, struct link *link)
{
    (void)link;
    ((struct end *)owner)->opened = true;
}

/* Frames carry their own number. */
static void on_frame(void *owner, struct link *link, const struct frame *frame)
{
    (void)link;
    struct end *end = owner;
    struct greeting number;
    assert_true(codec_decode(frame->message, &greeting_schema, &number, &end->error));
    assert_int_equal(number.version, end->frames++);
    end->bytes += frame->payload.size;
}

static void on_drained(void *owner, struct link *link)
{
    (void)link;
    ((struct end *)owner)->drains++;
}

static void on_closed(void *owner, struct link *link, enum link_end how, const struct error *error)
{
    (void)link;
    struct end *end = owner;
    end->link = NULL;
    end->closed = true;
    end->how = how;
    end->error = *error;
}

static const struct link_handler handler = {on_opened, NULL, on_frame, on_drained, on_closed};

static void on_accepted(void *owner, struct link *link)
{
    struct fixture *fixture = owner;
    fixture->host.link = link;
    link_adopt(link, &handler, &fixture->host);
}

static void on_rejected(void *owner, const struct error *error)
{
    ((struct fixture *)owner)->rejection = *error;
}

static int set_up(void **state)
{
    static const struct listener_handler listening = {on_accepted, on_rejected};
    struct fixture *fixture = *state = memory_allocate(1, sizeof *fixture);
    loopback_open(&fixture->loopback, &listening, fixture);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    if (fixture->caller.link != NULL)
        link_close(fixture->caller.link);
    if (fixture->host.link != NULL)
        link_close(fixture->host.link);
    loopback_close(&fixture->loopback);
    free(fixture);
    return 0;
}

static struct link *dial(struct fixture *fixture, struct network *network)
{
    return fixture->caller.link =
               link_connect(network, &fixture->loopback.address,
                            &(struct hello){LINK_DATA, 7, "w1"}, &handler, &fixture->caller);
}

static struct link *connect_both(struct fixture *fixture)
{
    dial(fixture, fixture->loopback.network);
    RUN_UNTIL(&fixture->loopback, fixture->caller.opened && fixture->host.link != NULL);
    return fixture->caller.link;
}

static void send_numbered(struct link *link, int number, size_t payload)
{
    static const char zeros[LINK_PAYLOAD_LIMIT];
    link_send_payload(link, FRAME_BASE_CLIENT, &greeting_schema, &(struct greeting){number},
                      (struct bytes){zeros, payload});
}

static int connect_plainly(const struct fixture *fixture)
{
    struct sockaddr_in target;
    uv_ip4_addr(fixture->loopback.address.host, fixture->loopback.address.port, &target);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(descriptor, (struct sockaddr *)&target, sizeof target), 0);
    return descriptor;
}

static bool was_hung_up_on(int descriptor)
{
    char bytes[64];
    ssize_t count = recv(descriptor, bytes, sizeof bytes, MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno == ECONNRESET);
}

static void frames_sent_before_the_link_opens_arrive_in_order(void **state)
{
    struct fixture *fixture = *state;
    struct link *link = dial(fixture, fixture->loopback.network);
    for (int i = 0; i < 3000; i++)
        send_numbered(link, i, i == 5 ? LINK_PAYLOAD_LIMIT : 0);
    RUN_UNTIL(&fixture->loopback, fixture->host.frames == 3000 && fixture->caller.opened);
    assert_int_equal(fixture->host.bytes, LINK_PAYLOAD_LIMIT);
    assert_int_equal(link_peer(fixture->host.link)->instance, 7);
    assert_int_equal(link_peer(fixture->host.link)->role, LINK_DATA);
    assert_string_equal(link_peer(link)->name, "host");
}

static void link_goes_on_across_a_change_of_key(void **state)
{
    struct fixture *fixture = *state;
    struct link *link = connect_both(fixture);
    /* Each frame is two records. */
    for (int i = 0; i < TLS_RECORDS_PER_KEY / 2 + 10; i++)
        send_numbered(link, i, 1);
    RUN_UNTIL(&fixture->loopback, fixture->host.frames == TLS_RECORDS_PER_KEY / 2 + 10);
}

static void paused_reader_holds_the_sender_back(void **state)
{
    struct fixture *fixture = *state;
    struct link *link = connect_both(fixture);
    link_pause(fixture->host.link, true);
    int sent = 0;
    while (link_flush(link) || !link_congested(link))
        send_numbered(link, sent++, LINK_PAYLOAD_LIMIT);
    loopback_turn(&fixture->loopback);
    assert_int_equal(fixture->host.frames, 0);
    link_pause(fixture->host.link, false);
    RUN_UNTIL(&fixture->loopback, fixture->host.frames == sent && fixture->caller.drains > 0);
}

static void refusal_comes_after_all_that_was_sent(void **state)
{
    struct fixture *fixture = *state;
    connect_both(fixture);
    for (int i = 0; i < 8; i++)
        send_numbered(fixture->host.link, i, LINK_PAYLOAD_LIMIT);
    send_numbered(fixture->caller.link, 0, LINK_PAYLOAD_LIMIT);
    link_refuse(fixture->host.link, "no\nroom");
    fixture->host.link = NULL;
    RUN_UNTIL(&fixture->loopback, fixture->caller.closed);
    assert_int_equal(fixture->caller.frames, 8);
    assert_int_equal(fixture->caller.how, LINK_REFUSED);
    assert_non_null(strstr(fixture->caller.error.message, "no?room"));
}

static void wrong_key_is_told_apart_from_no_answer(void **state)
{
    struct fixture *fixture = *state;
    struct network *other = network_create(&fixture->loopback.loop, &(struct key){{9}});
    send_numbered(dial(fixture, other), 0, 0);
    RUN_UNTIL(&fixture->loopback, fixture->caller.closed);
    assert_int_equal(fixture->caller.how, LINK_WRONG_KEY);
    assert_non_null(strstr(fixture->rejection.message, "another key"));
    assert_null(fixture->host.link);

    /* A port that is bound, and so nobody else's, but not listening. */
    struct sockaddr_in unused;
    uv_ip4_addr("127.0.0.1", 0, &unused);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(descriptor, (struct sockaddr *)&unused, sizeof unused), 0);
    fixture->loopback.address = address_of_socket(descriptor, false);
    dial(fixture, fixture->loopback.network);
    RUN_UNTIL(&fixture->loopback, fixture->caller.link == NULL);
    assert_int_equal(fixture->caller.how, LINK_NO_ANSWER);
    assert_int_equal(fixture->caller.error.status, STATUS_NO_ANSWER);
    close(descriptor);
    network_destroy(other);
}

static void other_version_is_refused_with_both_named(void **state)
{
    struct fixture *fixture = *state;
    struct link *link = dial(fixture, fixture->loopback.network);
    link->output.plain.count = 0;
    link_send(link, FRAME_VERSION, &greeting_schema, &(struct greeting){99});
    RUN_UNTIL(&fixture->loopback, fixture->caller.closed);
    assert_null(fixture->host.link);
    char expected[64];
    snprintf(expected, sizeof expected, "version 99 and this program version %d", PROTOCOL_VERSION);
    assert_non_null(strstr(fixture->rejection.message, expected));
    assert_true(fixture->caller.opened); /* so it did get the host's version */
}

static void oversized_frame_ends_the_link(void **state)
{
    struct fixture *fixture = *state;
    struct link *link = connect_both(fixture);
    codec_append(&link->output.plain, "\xff\xff\xff\xff\0\0\0\0\x20", FRAME_HEADER_SIZE);
    link_flush(link);
    RUN_UNTIL(&fixture->loopback, fixture->host.closed);
    assert_non_null(strstr(fixture->host.error.message, "over the limit"));
}

static void silence_ends_a_link_but_pings_keep_it(void **state)
{
    struct fixture *fixture = *state;
    link_keep_alive(connect_both(fixture), 1);
    RUN_UNTIL(&fixture->loopback, fixture->caller.closed && fixture->host.closed);
    assert_non_null(strstr(fixture->caller.error.message, "silent"));

    fixture->caller = fixture->host = (struct end){0};
    link_keep_alive(connect_both(fixture), 1000);
    link_keep_alive(fixture->host.link, 0);
    uint64_t start = uv_now(&fixture->loopback.loop);
    RUN_UNTIL(&fixture->loopback, uv_now(&fixture->loopback.loop) > start + 1400);
    assert_false(fixture->caller.closed);
}

static void unauthenticated_lock_nobody_out(void **state)
{
    struct fixture *fixture = *state;
    int idle[LINK_UNAUTHENTICATED_LIMIT + 20];
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        idle[i] = connect_plainly(fixture);
        if (i % 2 == 0)
            assert_int_equal(write(idle[i], "\x16\x03\x01\x10", 4), 4); /* part of a record */
        uv_run(&fixture->loopback.loop, UV_RUN_NOWAIT);
    }
    int babbler = connect_plainly(fixture);
    assert_int_equal(write(babbler, "GET / HTTP/1.0\r\n\r\n", 18), 18);
    RUN_UNTIL(&fixture->loopback, was_hung_up_on(babbler));
    assert_true(was_hung_up_on(idle[1]));
    send_numbered(connect_both(fixture), 0, 0);
    RUN_UNTIL(&fixture->loopback, fixture->host.frames == 1);
    close(babbler);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        close(idle[i]);
}

static int family_of(const struct link *link)
{
    int family = 0;
    getsockopt(link->descriptor, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    return family;
}

static void local_processes_meet_on_a_unix_socket(void **state)
{
    struct fixture *fixture = *state;
    struct link *link = connect_both(fixture);
    assert_int_equal(family_of(link), AF_UNIX);
    for (int i = 0; i < 8; i++)
        send_numbered(link, i, LINK_PAYLOAD_LIMIT);
    RUN_UNTIL(&fixture->loopback, fixture->host.frames == 8);
    assert_int_equal(fixture->host.bytes, 8 * LINK_PAYLOAD_LIMIT);
}

enum {
    OTHER_USER = 4711
};

static void another_users_socket_is_passed_over_for_tcp(void **state)
{
    struct fixture *fixture = *state;
    uid_t own = geteuid();
    if (own == OTHER_USER || seteuid(OTHER_USER) != 0)
        skip();
    listener_add_unix_socket(fixture->loopback.listener);
    assert_int_equal(seteuid(own), 0);
    assert_int_equal(family_of(connect_both(fixture)), AF_INET);
}

static socklen_t unix_name(const struct fixture *fixture, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "invgrid/127.0.0.1:%u",
                          fixture->loopback.address.port);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static void forward(int from, int to)
{
    char bytes[4096];
    ssize_t count = recv(from, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count > 0)
        send(to, bytes, count, MSG_NOSIGNAL);
}

static void a_handshake_relayed_from_the_unix_socket_to_tcp_fails(void **state)
{
    struct fixture *fixture = *state;
    struct sockaddr_un name;
    socklen_t size = unix_name(fixture, &name);
    int door = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), caller = -1;
    assert_int_equal(bind(door, (struct sockaddr *)&name, size), 0);
    assert_int_equal(listen(door, 1), 0);
    struct link *link = dial(fixture, fixture->loopback.network);
    RUN_UNTIL(&fixture->loopback, (caller = accept(door, NULL, NULL)) >= 0);
    int host = connect_plainly(fixture);
    while (!fixture->caller.closed) {
        assert_true(link->stage <= STAGE_HANDSHAKE);
        forward(caller, host);
        forward(host, caller);
        loopback_turn(&fixture->loopback);
    }
    close(host);
    close(caller);
    close(door);
}

static void another_user_is_hung_up_on_at_the_unix_socket(void **state)
{
    struct fixture *fixture = *state;
    struct sockaddr_un name;
    socklen_t size = unix_name(fixture, &name);
    uid_t own = geteuid();
    if (own == OTHER_USER || seteuid(OTHER_USER) != 0)
        skip();
    int unauthenticated = socket(AF_UNIX, SOCK_STREAM, 0);
    int result = connect(unauthenticated, (struct sockaddr *)&name, size);
    assert_int_equal(seteuid(own), 0);
    assert_int_equal(result, 0);
    /* The link behind it is accepted later, and long before a handshake would time out. */
    connect_both(fixture);
    assert_true(was_hung_up_on(unauthenticated));
    close(unauthenticated);
}

static int set_up_unix(void **state)
{
    set_up(state);
    listener_add_unix_socket(((struct fixture *)*state)->loopback.listener);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define UNIX_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_unix, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(frames_sent_before_the_link_opens_arrive_in_order),
        TEST(link_goes_on_across_a_change_of_key),
        TEST(paused_reader_holds_the_sender_back),
        TEST(refusal_comes_after_all_that_was_sent),
        TEST(wrong_key_is_told_apart_from_no_answer),
        TEST(other_version_is_refused_with_both_named),
        TEST(oversized_frame_ends_the_link),
        TEST(silence_ends_a_link_but_pings_keep_it),
        TEST(unauthenticated_lock_nobody_out),
        TEST(a_handshake_relayed_from_the_unix_socket_to_tcp_fails),
        TEST(another_users_socket_is_passed_over_for_tcp),
        UNIX_TEST(another_user_is_hung_up_on_at_the_unix_socket),
        UNIX_TEST(local_processes_meet_on_a_unix_socket),
        UNIX_TEST(frames_sent_before_the_link_opens_arrive_in_order),
        UNIX_TEST(paused_reader_holds_the_sender_back),
        UNIX_TEST(refusal_comes_after_all_that_was_sent),
        UNIX_TEST(wrong_key_is_told_apart_from_no_answer),
        UNIX_TEST(silence_ends_a_link_but_pings_keep_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
