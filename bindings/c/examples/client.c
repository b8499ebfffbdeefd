// Sends a line and prints the reply, with the blocking calls.
//
//     cc client.c -o client $(pkg-config --cflags --libs kemtls)
//     ./client localhost 4433 hello ca/root.pem [client.pem client.key]

#define _POSIX_C_SOURCE 200809L

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <kemtls.h>

enum { TIMEOUT_SECONDS = 60 };

static void warn(void *context, const char *message) {
    (void)context;
    fprintf(stderr, "warning: %s\n", message);
}

static kemtls_status configure(const char *ca, const char *chain, const char *key,
                               kemtls_client_config **config) {
    kemtls_settings *settings;
    kemtls_status status = kemtls_settings_new(&settings);
    if (status == KEMTLS_OK)
        status = kemtls_settings_load_ca(settings, ca);
    if (status == KEMTLS_OK && chain)
        status = kemtls_settings_load_certificate(settings, chain, key, NULL);
    if (status == KEMTLS_OK)
        status = kemtls_client_config_new(settings, config);
    kemtls_settings_free(settings);
    return status;
}

// A socket with timeouts, or -1.
static int dial(const char *host, const char *port) {
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses;
    if (getaddrinfo(host, port, &hints, &addresses) != 0)
        return -1;
    int fd = -1;
    for (const struct addrinfo *it = addresses; it && fd < 0; it = it->ai_next) {
        fd = socket(it->ai_family, it->ai_socktype, it->ai_protocol);
        if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
                        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
                        connect(fd, it->ai_addr, it->ai_addrlen) != 0)) {
            close(fd);
            fd = -1;
        }
    }
    freeaddrinfo(addresses);
    return fd;
}

// KEMTLS_CLOSED once the whole reply is printed.
static kemtls_status talk(kemtls_connection *connection, int fd, const char *line) {
    kemtls_status status = kemtls_fd_handshake(connection, fd, TIMEOUT_SECONDS * 1000);
    if (status != KEMTLS_OK)
        return status;
    fprintf(stderr, "%s over %s\n", kemtls_mode(connection), kemtls_group(connection));

    size_t len;
    status = kemtls_fd_write(connection, fd, line, strlen(line), &len);
    if (status == KEMTLS_OK)
        status = kemtls_fd_write(connection, fd, "\n", 1, &len);
    if (status == KEMTLS_OK)
        status = kemtls_fd_close(connection, fd);
    while (status == KEMTLS_OK) {
        unsigned char reply[4096];
        status = kemtls_fd_read(connection, fd, reply, sizeof reply, &len);
        // A server's control characters must not steer the terminal.
        for (size_t i = 0; i < len; i++)
            putchar(reply[i] == '\n' || (reply[i] >= ' ' && reply[i] <= '~') ? reply[i] : '?');
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 7) {
        fprintf(stderr, "usage: client HOST PORT LINE CA [CERT KEY]\n");
        return 2;
    }
    kemtls_on_warning(warn, NULL);
    kemtls_client_config *config = NULL;
    kemtls_connection *connection = NULL;
    kemtls_status status = configure(argv[4], argv[5], argc == 7 ? argv[6] : NULL, &config);
    if (status == KEMTLS_OK)
        status = kemtls_client_new(config, argv[1], &connection);
    if (status == KEMTLS_OK) {
        int fd = dial(argv[1], argv[2]);
        if (fd < 0) {
            fprintf(stderr, "cannot connect to %s, port %s\n", argv[1], argv[2]);
        } else {
            status = talk(connection, fd, argv[3]);
            close(fd);
        }
    }
    if (status < 0)
        fprintf(stderr, "error %d: %s\n", status, kemtls_error_message());
    kemtls_connection_free(connection);
    kemtls_client_config_free(config);
    return status == KEMTLS_CLOSED && fflush(stdout) == 0 ? 0 : 1;
}
