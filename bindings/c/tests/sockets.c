// The blocking calls, over pairs of sockets, under a hail of signals. A hang fails the test.

#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum { PATIENT_MS = 600000, BRIEF_MS = 50, BULK = 1 << 21 };

struct link {
    struct pair pair;
    int client_fd, server_fd;
};

static struct link link_of(struct pair pair) {
    int fds[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    return (struct link){pair, fds[0], fds[1]};
}

static void cut(struct link link) {
    close(link.client_fd);
    if (link.server_fd >= 0)
        close(link.server_fd);
    end(link.pair);
}

static void hang_up(struct link *link) {
    close(link->server_fd);
    link->server_fd = -1;
}

static void limit(int fd, int option) {
    const struct timeval timeout = {.tv_usec = BRIEF_MS * 1000L};
    CHECK(setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout) == 0);
}

static kemtls_status read_nothing(kemtls_connection *connection, int fd) {
    char byte;
    size_t len = 1;
    kemtls_status status = kemtls_fd_read(connection, fd, &byte, 1, &len);
    CHECK(len == 0);
    return status;
}

static unsigned char sent[BULK], received[BULK + 1];

static void *receive_all(void *argument) {
    const struct link *link = argument;
    OK(kemtls_fd_handshake(link->pair.server, link->server_fd, PATIENT_MS));
    kemtls_status status = KEMTLS_OK;
    size_t total = 0;
    for (size_t len; status == KEMTLS_OK; total += len)
        status = kemtls_fd_read(link->pair.server, link->server_fd, received + total,
                                sizeof received - total, &len);
    CHECK(status == KEMTLS_CLOSED && total == BULK && memcmp(sent, received, BULK) == 0);
    OK(kemtls_fd_close(link->pair.server, link->server_fd));
    return NULL;
}

static void a_first_write_runs_the_handshake_and_sends_everything(void) {
    struct link link = link_of(start_plain());
    CHECK(fcntl(link.client_fd, F_SETFL, O_NONBLOCK) == 0);
    pthread_t server;
    CHECK(pthread_create(&server, NULL, receive_all, &link) == 0);
    size_t taken;
    OK(kemtls_fd_write(link.pair.client, link.client_fd, sent, BULK, &taken));
    CHECK(taken == BULK && !kemtls_is_confirmed(link.pair.client));
    OK(kemtls_fd_close(link.pair.client, link.client_fd));
    CHECK(kemtls_is_confirmed(link.pair.client));
    CHECK(read_nothing(link.pair.client, link.client_fd) == KEMTLS_CLOSED);
    CHECK(pthread_join(server, NULL) == 0);
    cut(link);
}

static void a_write_goes_on_after_a_timeout_and_loses_nothing(void) {
    struct link link = link_of(settle(start_plain()));
    limit(link.client_fd, SO_SNDTIMEO);
    size_t total, taken;
    FAILS(kemtls_fd_write(link.pair.client, link.client_fd, sent, BULK, &total), TIMEOUT, "timed");
    CHECK(total > 0 && total < BULK);

    pthread_t server;
    CHECK(pthread_create(&server, NULL, receive_all, &link) == 0);
    kemtls_status status;
    do {
        status = kemtls_fd_write(link.pair.client, link.client_fd, sent + total, BULK - total, &taken);
        total += taken;
    } while (status == KEMTLS_ERROR_TIMEOUT);
    OK(status);
    do {
        status = kemtls_fd_close(link.pair.client, link.client_fd);
    } while (status == KEMTLS_ERROR_TIMEOUT);
    OK(status);
    CHECK(pthread_join(server, NULL) == 0);
    cut(link);
}

// It answers only once it has all of the request.
static void *answer_late(void *argument) {
    const struct link *link = argument;
    size_t len;
    do {
        OK(kemtls_fd_read(link->pair.server, link->server_fd, received, BULK, &len));
    } while (received[len - 1] != '!');
    OK(kemtls_fd_write(link->pair.server, link->server_fd, "z", 1, &len));
    return NULL;
}

static void stuck_output_holds_up_no_read(void) {
    static const char zeros[BULK];
    struct link link = link_of(settle(start_plain()));
    kemtls_connection *client = link.pair.client;
    const int small = 4096;
    CHECK(setsockopt(link.client_fd, SOL_SOCKET, SO_SNDBUF, &small, sizeof small) == 0);
    size_t len;
    OK(kemtls_write(client, zeros, 50000, &len));
    say(client, "!");

    OK(kemtls_fd_write(link.pair.server, link.server_fd, "xy", 2, &len));
    char byte;
    OK(kemtls_fd_read(client, link.client_fd, &byte, 1, &len));
    CHECK(byte == 'x');
    OK(kemtls_fd_read(client, link.client_fd, &byte, 1, &len));
    CHECK(byte == 'y' && kemtls_has_output(client));
    limit(link.client_fd, SO_RCVTIMEO);
    FAILS(read_nothing(client, link.client_fd), TIMEOUT, "timed out");

    const struct timeval never = {0};
    CHECK(setsockopt(link.client_fd, SOL_SOCKET, SO_RCVTIMEO, &never, sizeof never) == 0);
    pthread_t server;
    CHECK(pthread_create(&server, NULL, answer_late, &link) == 0);
    OK(kemtls_fd_read(client, link.client_fd, &byte, 1, &len));
    CHECK(byte == 'z' && pthread_join(server, NULL) == 0);
    cut(link);
}

static void signals_put_off_no_timeout(void) {
    struct link link = link_of(start_plain());
    FAILS(kemtls_fd_handshake(link.pair.server, link.server_fd, BRIEF_MS), TIMEOUT, "timed out");
    limit(link.server_fd, SO_RCVTIMEO);
    FAILS(kemtls_fd_handshake(link.pair.server, link.server_fd, PATIENT_MS), TIMEOUT, "timed out");
    settle(link.pair);
    FAILS(read_nothing(link.pair.server, link.server_fd), TIMEOUT, "timed out");
    OK(kemtls_fd_close(link.pair.client, link.client_fd));
    CHECK(read_nothing(link.pair.server, link.server_fd) == KEMTLS_CLOSED);
    cut(link);
}

static void a_peer_that_has_gone_raises_no_sigpipe(void) {
    struct link link = link_of(settle(start_plain()));
    hang_up(&link);
    size_t taken;
    FAILS(kemtls_fd_write(link.pair.client, link.client_fd, "x", 1, &taken), IO, "Broken pipe");
    FAILS(read_nothing(link.pair.client, link.client_fd), TRUNCATED, "data may be missing");
    cut(link);

    link = link_of(start_plain());
    hang_up(&link);
    FAILS(kemtls_fd_handshake(link.pair.client, link.client_fd, PATIENT_MS), HANDSHAKE_CUT, "closed");
    cut(link);
}

static void a_denied_client_learns_why_its_write_failed(void) {
    struct link link = link_of(settle(start_plain()));
    OK(kemtls_deny(link.pair.server));
    FAILS(kemtls_fd_close(link.pair.server, link.server_fd), DENIED, "not allowed in");
    hang_up(&link);
    size_t taken;
    FAILS(kemtls_fd_write(link.pair.client, link.client_fd, "x", 1, &taken), ALERT, "access_denied");
    cut(link);
}

static void nothing_is_read_from_a_denied_peer(void) {
    struct link link = link_of(settle(start_plain()));
    say(link.pair.client, "request");
    OK(kemtls_close(link.pair.client));
    settle(link.pair);
    OK(kemtls_deny(link.pair.server));
    FAILS(state_of(link.pair.server), DENIED, "not allowed in");
    CHECK(shutdown(link.client_fd, SHUT_WR) == 0);
    FAILS(read_nothing(link.pair.server, link.server_fd), DENIED, "not allowed in");
    FAILS(read_nothing(link.pair.client, link.client_fd), ALERT, "access_denied");
    cut(link);

    struct pair pair = settle(start_plain());
    say(pair.client, "request");
    FAILS(kemtls_receive_end(settle(pair).server), TRUNCATED, "data may be missing");
    OK(kemtls_deny(pair.server));
    FAILS(state_of(pair.server), TRUNCATED, "data may be missing");
    end(pair);
}

static void ignore(int number) { (void)number; }

int main(void) {
    const struct sigaction interrupt = {.sa_handler = ignore}, die = {.sa_handler = SIG_DFL};
    const struct itimerval often = {{.tv_usec = 2000}, {.tv_usec = 2000}}, never = {0};
    CHECK(sigaction(SIGALRM, &interrupt, NULL) == 0 && sigaction(SIGPIPE, &die, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
    for (size_t i = 0; i < BULK; i++)
        sent[i] = (unsigned char)(i % 251);

    a_first_write_runs_the_handshake_and_sends_everything();
    a_write_goes_on_after_a_timeout_and_loses_nothing();
    stuck_output_holds_up_no_read();
    signals_put_off_no_timeout();
    a_peer_that_has_gone_raises_no_sigpipe();
    a_denied_client_learns_why_its_write_failed();
    nothing_is_read_from_a_denied_peer();
    return setitimer(ITIMER_REAL, &never, NULL);
}
