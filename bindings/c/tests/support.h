// What the tests share. They run in a folder with the files that .ci/checks/c.sh makes.

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kemtls.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == KEMTLS_OK)
#define FAILS(call, error, words) \
    CHECK((call) == KEMTLS_ERROR_##error && strstr(kemtls_error_message(), (words)))
#define SAME(text, expected) CHECK(is_same((text), (expected)))

static inline void check(bool holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s\nlast error: %s\n", file, line, what, kemtls_error_message());
        abort();
    }
}

static inline bool is_same(const char *text, const char *expected) {
    return text && strcmp(text, expected) == 0;
}

// The files that one side loads.
struct side {
    const char *ca, *crl, *chain, *key, *passphrase, *pin, *pdk_key, *cache, *groups, *alpn;
    uint32_t flags;
};

#define TRUSTING .ca = "ca/root.pem"
#define HOLDING(name) .chain = name ".pem", .key = name ".key"
#define SIDE(...) ((struct side){__VA_ARGS__})

static inline kemtls_settings *settings_of(struct side side) {
    kemtls_settings *settings;
    OK(kemtls_settings_new(&settings));
    if (side.ca)
        OK(kemtls_settings_load_ca(settings, side.ca));
    if (side.crl)
        OK(kemtls_settings_load_crl(settings, side.crl));
    if (side.chain)
        OK(kemtls_settings_load_certificate(settings, side.chain, side.key, side.passphrase));
    if (side.pin)
        OK(kemtls_settings_load_pin(settings, side.pin));
    if (side.pdk_key)
        OK(kemtls_settings_load_pdk_key(settings, side.pdk_key, NULL));
    if (side.cache)
        OK(kemtls_settings_set_key_cache(settings, *side.cache ? side.cache : NULL));
    if (side.groups)
        OK(kemtls_settings_set_groups(settings, side.groups));
    if (side.alpn)
        OK(kemtls_settings_add_alpn(settings, side.alpn));
    OK(kemtls_settings_add_flags(settings, side.flags));
    return settings;
}

static inline kemtls_client_config *client_config(struct side side) {
    kemtls_settings *settings = settings_of(side);
    kemtls_client_config *config;
    OK(kemtls_client_config_new(settings, &config));
    kemtls_settings_free(settings);
    return config;
}

static inline kemtls_server_config *server_config(struct side side) {
    kemtls_settings *settings = settings_of(side);
    kemtls_server_config *config;
    OK(kemtls_server_config_new(settings, &config));
    kemtls_settings_free(settings);
    return config;
}

struct pair {
    kemtls_connection *client, *server;
};

static inline struct pair pair_of(const kemtls_client_config *client,
                                  const kemtls_server_config *server) {
    struct pair pair;
    OK(kemtls_client_new(client, "localhost", &pair.client));
    OK(kemtls_server_new(server, &pair.server));
    return pair;
}

// The connections outlive their configurations.
static inline struct pair start(struct side client_side, struct side server_side) {
    kemtls_client_config *client = client_config(client_side);
    kemtls_server_config *server = server_config(server_side);
    struct pair pair = pair_of(client, server);
    kemtls_client_config_free(client);
    kemtls_server_config_free(server);
    return pair;
}

static inline struct pair start_plain(void) { return start(SIDE(TRUSTING), SIDE(HOLDING("server"))); }

static inline void end(struct pair pair) {
    kemtls_connection_free(pair.client);
    kemtls_connection_free(pair.server);
}

// In pieces that fit no record.
static inline void deliver(kemtls_connection *from, kemtls_connection *to) {
    while (kemtls_has_output(from)) {
        char bytes[701];
        size_t len;
        OK(kemtls_peek_output(from, bytes, sizeof bytes, &len));
        OK(kemtls_consume_output(from, len));
        kemtls_receive(to, bytes, len);
    }
}

static inline struct pair settle(struct pair pair) {
    while (kemtls_has_output(pair.client) || kemtls_has_output(pair.server)) {
        deliver(pair.client, pair.server);
        deliver(pair.server, pair.client);
    }
    return pair;
}

// What a read gives where there is no data.
static inline kemtls_status state_of(kemtls_connection *connection) {
    char byte;
    size_t len = 1;
    kemtls_status status = kemtls_read(connection, &byte, 1, &len);
    CHECK(len == 0);
    return status;
}

static inline void say(kemtls_connection *connection, const char *text) {
    size_t taken;
    OK(kemtls_write(connection, text, strlen(text), &taken));
    CHECK(taken == strlen(text));
}

static inline void hear(kemtls_connection *connection, const char *expected) {
    char text[64] = "";
    size_t len;
    OK(kemtls_read(connection, text, sizeof text - 1, &len));
    CHECK(len == strlen(expected));
    SAME(text, expected);
}
