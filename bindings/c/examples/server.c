// Echoes to many clients from one poll loop, with the calls that do no I/O. It listens on loopback.
//
//     cc server.c -o server $(pkg-config --cflags --libs kemtls)
//     ./server 4433 server.pem server.key [ca/root.pem]

#define _POSIX_C_SOURCE 200809L

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include <kemtls.h>

enum { MAX_CLIENTS = 256, TIMEOUT_SECONDS = 60, PIECE = 16384 };

struct client {
    kemtls_connection *connection;
    time_t deadline;
    int fd;
    bool is_logged;
    bool is_done; // Only our last output is left to send.
};

static volatile sig_atomic_t is_stopping;

static void stop(int number) {
    (void)number;
    is_stopping = 1;
}

static void warn(void *context, const char *message) {
    (void)context;
    fprintf(stderr, "warning: %s\n", message);
}

static time_t now(void) {
    struct timespec time = {0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec;
}

static bool can_try_again(void) { return errno == EAGAIN || errno == EINTR; }

// KEMTLS_AGAIN unless the connection is over.
static kemtls_status echo(kemtls_connection *connection) {
    char data[PIECE];
    size_t len, taken;
    kemtls_status status;
    do {
        status = kemtls_read(connection, data, sizeof data, &len);
        // All of it is taken, since we receive one piece at a time, and none while output waits.
        if (status == KEMTLS_OK)
            status = kemtls_write(connection, data, len, &taken);
    } while (status == KEMTLS_OK);
    return status == KEMTLS_CLOSED ? kemtls_close(connection) : status;
}

// Both of these return false once the socket is of no more use.
static bool receive(struct client *client) {
    kemtls_connection *connection = client->connection;
    char bytes[PIECE];
    ssize_t len = recv(client->fd, bytes, sizeof bytes, 0);
    if (len < 0)
        return can_try_again();
    // Closing with unread input would reset the connection, and the client could lose our alert.
    if (client->is_done)
        return len > 0;

    // A failure stays in the connection, and kemtls_read reports it after the data.
    if (len == 0)
        kemtls_receive_end(connection);
    else
        kemtls_receive(connection, bytes, (size_t)len);
    if (kemtls_is_confirmed(connection)) {
        // To let in only some of the CA's clients, compare their names here, and call kemtls_deny.
        const char *name = kemtls_peer_name(connection, 0);
        if (!client->is_logged)
            fprintf(stderr, "%s with %s\n", kemtls_mode(connection), name ? name : "anyone");
        client->is_logged = true;
        client->deadline = now() + TIMEOUT_SECONDS;
    }
    kemtls_status status = echo(connection);
    if (status < 0)
        fprintf(stderr, "error %d: %s\n", status, kemtls_error_message());
    client->is_done = status != KEMTLS_AGAIN;
    return true;
}

static bool flush(struct client *client) {
    char bytes[PIECE];
    size_t len;
    while (kemtls_peek_output(client->connection, bytes, sizeof bytes, &len) == KEMTLS_OK && len) {
        ssize_t sent = send(client->fd, bytes, len, MSG_NOSIGNAL);
        if (sent < 0)
            return can_try_again();
        kemtls_consume_output(client->connection, (size_t)sent);
    }
    if (client->is_done)
        shutdown(client->fd, SHUT_WR);
    return true;
}

static bool admit(int listener, const kemtls_server_config *config, struct client *client) {
    const int on = 1;
    *client = (struct client){.fd = accept(listener, NULL, NULL)};
    if (client->fd < 0)
        return false;
    client->deadline = now() + TIMEOUT_SECONDS;
    if (fcntl(client->fd, F_SETFL, O_NONBLOCK) == 0 &&
        setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        kemtls_server_new(config, &client->connection) == KEMTLS_OK)
        return true;
    close(client->fd);
    return false;
}

static void dismiss(const struct client *client) {
    kemtls_connection_free(client->connection);
    close(client->fd);
}

static void serve(int listener, const kemtls_server_config *config) {
    struct client clients[MAX_CLIENTS];
    struct pollfd polled[MAX_CLIENTS + 1];
    size_t count = 0;
    while (!is_stopping) {
        polled[0] = (struct pollfd){.fd = count < MAX_CLIENTS ? listener : -1, .events = POLLIN};
        for (size_t i = 0; i < count; i++) {
            short events = kemtls_has_output(clients[i].connection) ? POLLOUT : POLLIN;
            polled[i + 1] = (struct pollfd){.fd = clients[i].fd, .events = events};
        }
        if (poll(polled, count + 1, 1000) < 0)
            continue;
        for (size_t i = count; i-- > 0;) {
            struct client *client = &clients[i];
            bool is_alive = now() < client->deadline;
            if (is_alive && polled[i + 1].revents)
                is_alive = (polled[i + 1].events == POLLOUT || receive(client)) && flush(client);
            if (!is_alive) {
                dismiss(client);
                *client = clients[--count];
            }
        }
        if (polled[0].revents && admit(listener, config, &clients[count]))
            count++;
    }
    while (count > 0)
        dismiss(&clients[--count]);
}

static kemtls_status configure(const char *chain, const char *key, const char *client_ca,
                               kemtls_server_config **config) {
    kemtls_settings *settings;
    kemtls_status status = kemtls_settings_new(&settings);
    if (status == KEMTLS_OK)
        status = kemtls_settings_load_certificate(settings, chain, key, NULL);
    if (status == KEMTLS_OK && client_ca)
        status = kemtls_settings_load_ca(settings, client_ca);
    if (status == KEMTLS_OK)
        status = kemtls_server_config_new(settings, config);
    kemtls_settings_free(settings);
    return status;
}

// A listening socket, or -1.
static int listen_on(uint16_t port) {
    const int on = 1;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, (struct sockaddr *)&address, len) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &len) == 0) {
        fprintf(stderr, "listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
        return fd;
    }
    perror("cannot listen");
    if (fd >= 0)
        close(fd);
    return -1;
}

int main(int argc, char **argv) {
    char *end = NULL;
    long port = argc == 4 || argc == 5 ? strtol(argv[1], &end, 10) : -1;
    if (port < 0 || port > UINT16_MAX || end == argv[1] || *end) {
        fprintf(stderr, "usage: server PORT CERT KEY [CLIENT_CA]\n");
        return 2;
    }
    kemtls_on_warning(warn, NULL);
    kemtls_server_config *config = NULL;
    kemtls_status status = configure(argv[2], argv[3], argv[4], &config);
    if (status != KEMTLS_OK) {
        fprintf(stderr, "error %d: %s\n", status, kemtls_error_message());
        return 1;
    }
    const struct sigaction action = {.sa_handler = stop};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    int listener = listen_on((uint16_t)port);
    if (listener >= 0) {
        serve(listener, config);
        close(listener);
    }
    kemtls_server_config_free(config);
    return listener < 0;
}
