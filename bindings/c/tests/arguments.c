// Null pointers, wrong lengths, bad files, and settings that do not go together.

#include "support.h"

#include <unistd.h>

#define IS_NULL(call, name) FAILS(call, ARGUMENT, name " is NULL")

static void null_settings_and_configurations(void) {
    kemtls_settings *settings = settings_of(SIDE(TRUSTING, HOLDING("server")));
    IS_NULL(kemtls_on_warning(NULL, NULL), "handler");
    IS_NULL(kemtls_settings_new(NULL), "out");
    kemtls_status (*const take_a_string[])(kemtls_settings *, const char *) = {
        kemtls_settings_load_ca, kemtls_settings_load_crl, kemtls_settings_load_pin,
        kemtls_settings_set_groups, kemtls_settings_add_alpn};
    for (size_t i = 0; i < sizeof take_a_string / sizeof *take_a_string; i++) {
        IS_NULL(take_a_string[i](NULL, "x"), "settings");
        IS_NULL(take_a_string[i](settings, NULL), "");
    }
    IS_NULL(kemtls_settings_load_certificate(NULL, "x", "x", NULL), "settings");
    IS_NULL(kemtls_settings_load_certificate(settings, NULL, "x", NULL), "chain_path");
    IS_NULL(kemtls_settings_load_certificate(settings, "x", NULL, NULL), "key_path");
    IS_NULL(kemtls_settings_load_pdk_key(NULL, "x", NULL), "settings");
    IS_NULL(kemtls_settings_load_pdk_key(settings, NULL, NULL), "path");
    IS_NULL(kemtls_settings_set_key_cache(NULL, "x"), "settings");
    IS_NULL(kemtls_settings_add_flags(NULL, 0), "settings");
    kemtls_settings_free(settings);

    settings = settings_of(SIDE(TRUSTING, HOLDING("server")));
    kemtls_client_config *client = (void *)settings;
    kemtls_server_config *server = (void *)settings;
    kemtls_connection *connection = (void *)settings;
    IS_NULL(kemtls_client_config_new(NULL, &client), "settings");
    IS_NULL(kemtls_server_config_new(NULL, &server), "settings");
    IS_NULL(kemtls_client_new(NULL, "localhost", &connection), "config");
    IS_NULL(kemtls_server_new(NULL, &connection), "config");
    CHECK(!client && !server && !connection);
    IS_NULL(kemtls_client_config_new(settings, NULL), "out");
    IS_NULL(kemtls_server_config_new(settings, NULL), "out");
    OK(kemtls_client_config_new(settings, &client));
    OK(kemtls_server_config_new(settings, &server));
    IS_NULL(kemtls_client_new(client, NULL, &connection), "server_name");
    IS_NULL(kemtls_client_new(client, "localhost", NULL), "out");
    IS_NULL(kemtls_server_new(server, NULL), "out");
    FAILS(kemtls_client_new(client, "localhost:4433", &connection), ARGUMENT, "neither a DNS name");
    FAILS(kemtls_client_new(client, "\xff", &connection), ARGUMENT, "not UTF-8");

    kemtls_client_config_free(client);
    kemtls_server_config_free(server);
    kemtls_settings_free(settings);
    kemtls_client_config_free(NULL);
    kemtls_server_config_free(NULL);
    kemtls_settings_free(NULL);
    kemtls_connection_free(NULL);
}

static void a_null_connection(void) {
    char bytes[8] = "";
    size_t len = 1;
    IS_NULL(kemtls_receive(NULL, bytes, 8), "connection");
    IS_NULL(kemtls_receive_end(NULL), "connection");
    IS_NULL(kemtls_peek_output(NULL, bytes, 8, &len), "connection");
    CHECK(len == 0);
    IS_NULL(kemtls_consume_output(NULL, 0), "connection");
    IS_NULL(kemtls_read(NULL, bytes, 8, &len), "connection");
    IS_NULL(kemtls_write(NULL, bytes, 8, &len), "connection");
    IS_NULL(kemtls_close(NULL), "connection");
    IS_NULL(kemtls_deny(NULL), "connection");
    IS_NULL(kemtls_export(NULL, "label", NULL, 0, bytes, 8), "connection");
    IS_NULL(kemtls_fd_handshake(NULL, 0, 1), "connection");
    IS_NULL(kemtls_fd_read(NULL, 0, bytes, 8, &len), "connection");
    IS_NULL(kemtls_fd_write(NULL, 0, bytes, 8, &len), "connection");
    IS_NULL(kemtls_fd_close(NULL, 0), "connection");
    CHECK(!kemtls_has_output(NULL) && !kemtls_can_write(NULL) && !kemtls_is_confirmed(NULL));
    CHECK(!kemtls_is_worth_retrying(NULL) && kemtls_alert(NULL) == -1);
    CHECK(!kemtls_mode(NULL) && !kemtls_group(NULL) && !kemtls_cipher_suite(NULL));
    CHECK(!kemtls_alpn(NULL) && !kemtls_server_name(NULL) && !kemtls_peer_name(NULL, 0));
    CHECK(!kemtls_peer_fingerprint(NULL) && !kemtls_peer_certificate(NULL, &len));
}

static void a_bad_buffer_harms_no_connection(void) {
    struct pair pair = settle(start_plain());
    kemtls_connection *client = pair.client;
    say(pair.server, "kept");
    settle(pair);
    int pipe_ends[2];
    CHECK(pipe(pipe_ends) == 0);
    const int fd = pipe_ends[0];
    static char bytes[20000];
    size_t len;

    const struct {
        char *start;
        size_t len;
        const char *words;
    } buffers[] = {{NULL, 8, "is NULL"}, {bytes, SIZE_MAX, "cannot have -1 bytes"}};
    for (size_t i = 0; i < 2; i++) {
        char *start = buffers[i].start;
        const size_t size = buffers[i].len;
        const char *words = buffers[i].words;
        FAILS(kemtls_receive(client, start, size), ARGUMENT, words);
        FAILS(kemtls_peek_output(client, start, size, &len), ARGUMENT, words);
        FAILS(kemtls_read(client, start, size, &len), ARGUMENT, words);
        FAILS(kemtls_write(client, start, size, &len), ARGUMENT, words);
        FAILS(kemtls_export(client, "label", start, size, &len, 1), ARGUMENT, words);
        FAILS(kemtls_export(client, "label", NULL, 0, start, size), ARGUMENT, words);
        FAILS(kemtls_fd_read(client, fd, start, size, &len), ARGUMENT, words);
        FAILS(kemtls_fd_write(client, fd, start, size, &len), ARGUMENT, words);
    }
    IS_NULL(kemtls_peek_output(client, bytes, 8, NULL), "len");
    IS_NULL(kemtls_read(client, bytes, 8, NULL), "len");
    IS_NULL(kemtls_write(client, bytes, 8, NULL), "taken");
    IS_NULL(kemtls_fd_read(client, fd, bytes, 8, NULL), "len");
    IS_NULL(kemtls_fd_write(client, fd, bytes, 8, NULL), "taken");
    IS_NULL(kemtls_export(client, NULL, NULL, 0, bytes, 8), "label");
    CHECK(!kemtls_peer_certificate(client, NULL) && !kemtls_peer_name(client, SIZE_MAX));
    FAILS(kemtls_read(client, bytes, 0, &len), ARGUMENT, "length of 0");
    FAILS(kemtls_consume_output(client, 1), ARGUMENT, "the output has 0 bytes");
    FAILS(kemtls_export(client, "label", NULL, 0, bytes, sizeof bytes), ARGUMENT, "at most 255");
    FAILS(kemtls_fd_close(client, -1), ARGUMENT, "fd is -1");
    FAILS(kemtls_fd_handshake(client, fd, 0), ARGUMENT, "must be positive");
    OK(kemtls_receive(client, NULL, 0));
    OK(kemtls_write(client, NULL, 0, &len));

    hear(client, "kept");
    FAILS(kemtls_fd_read(client, fd, bytes, 8, &len), IO, "non-socket");
    say(client, "sound");
    hear(settle(pair).server, "sound");
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    end(pair);
}

static void bad_files_and_names(void) {
    kemtls_settings *it = settings_of(SIDE(.pin = "server.pub"));
    FAILS(kemtls_settings_load_ca(it, "missing\x1b\xff.pem"), FILE, "missing\\u{1b}");
    FAILS(kemtls_settings_load_ca(it, "server.key"), FILE, "server.key");
    FAILS(kemtls_settings_load_crl(it, "server.pem"), FILE, "server.pem");
    FAILS(kemtls_settings_load_certificate(it, "server.key", "server.pem", NULL), FILE, "swapped");
    FAILS(kemtls_settings_load_certificate(it, "server.pem", "client.key", NULL), FILE, "belong");
    FAILS(kemtls_settings_load_certificate(it, "signer.pem", "locked.key", NULL), FILE, "encrypted");
    FAILS(kemtls_settings_load_certificate(it, "signer.pem", "locked.key", "x"), FILE, "passphrase");
    FAILS(kemtls_settings_load_pdk_key(it, "locked.key", "sesame"), FILE, "needs a KEM key");
    FAILS(kemtls_settings_load_pin(it, "client.pub"), STATE, "a pin already");
    FAILS(kemtls_settings_set_groups(it, "MLKEM768:nonesuch"), ARGUMENT, "nonesuch");
    FAILS(kemtls_settings_set_groups(it, ""), ARGUMENT, "group");
    FAILS(kemtls_settings_set_key_cache(it, ""), ARGUMENT, "directory");
    FAILS(kemtls_settings_add_alpn(it, ""), ARGUMENT, "1 to 255 bytes");
    FAILS(kemtls_settings_add_flags(it, KEMTLS_RESUME | 0x100), ARGUMENT, "0x100");
    kemtls_settings_free(it);
}

static kemtls_status as_client(struct side side) {
    kemtls_settings *settings = settings_of(side);
    kemtls_client_config *config;
    kemtls_status status = kemtls_client_config_new(settings, &config);
    kemtls_client_config_free(config);
    kemtls_settings_free(settings);
    return status;
}

static kemtls_status as_server(struct side side) {
    kemtls_settings *settings = settings_of(side);
    kemtls_server_config *config;
    kemtls_status status = kemtls_server_config_new(settings, &config);
    kemtls_server_config_free(config);
    kemtls_settings_free(settings);
    return status;
}

static void no_setting_is_ignored(void) {
    const uint32_t both = KEMTLS_ALLOW_SIGNATURES | KEMTLS_REQUIRE_SIGNATURES;
    FAILS(as_client(SIDE(.cache = "")), SETTINGS, "needs trusted roots");
    FAILS(as_client(SIDE(TRUSTING, .pin = "server.pub", .crl = "ca.crl")), SETTINGS, "revoked");
    FAILS(as_client(SIDE(TRUSTING, .pdk_key = "server.key")), SETTINGS, "only for servers");
    FAILS(as_client(SIDE(TRUSTING, .flags = KEMTLS_ALLOW_ANONYMOUS)), SETTINGS, "only for servers");
    FAILS(as_client(SIDE(TRUSTING, .flags = both)), SETTINGS, "does not go with");
    FAILS(as_client(SIDE(TRUSTING, HOLDING("signer"))), SETTINGS, "can never be used");
    FAILS(as_client(SIDE(TRUSTING, .cache = "server.pem/keys")), FILE, "server.pem/keys");
    FAILS(as_server(SIDE(TRUSTING)), SETTINGS, "needs a certificate");
    FAILS(as_server(SIDE(HOLDING("server"), .crl = "ca.crl")), SETTINGS, "need a CA");
    FAILS(as_server(SIDE(HOLDING("server"), .flags = KEMTLS_ALLOW_ANONYMOUS)), SETTINGS, "a CA");
    FAILS(as_server(SIDE(HOLDING("server"), .pin = "client.pub")), SETTINGS, "only for clients");
    FAILS(as_server(SIDE(HOLDING("server"), .cache = "")), SETTINGS, "only for clients");
    FAILS(as_server(SIDE(HOLDING("server"), .flags = both)), SETTINGS, "only for clients");
}

static void an_unheeded_failure_lets_nobody_in(void) {
    kemtls_server_config *server;
    kemtls_settings *it = settings_of(SIDE(HOLDING("server")));
    IS_NULL(kemtls_settings_load_ca(it, NULL), "path");
    FAILS(kemtls_server_config_new(it, &server), SETTINGS, "load_ca failed");
    OK(kemtls_settings_load_ca(it, "ca/root.pem"));
    FAILS(kemtls_settings_load_crl(it, "missing.crl"), FILE, "missing.crl");
    FAILS(kemtls_server_config_new(it, &server), SETTINGS, "load_crl failed");
    OK(kemtls_settings_load_crl(it, "ca.crl"));
    OK(kemtls_server_config_new(it, &server));
    kemtls_server_config_free(server);
    kemtls_settings_free(it);

    kemtls_client_config *client;
    it = settings_of(SIDE(TRUSTING));
    FAILS(kemtls_settings_load_pin(it, "missing.pub"), FILE, "missing.pub");
    FAILS(kemtls_client_config_new(it, &client), SETTINGS, "load_pin failed");
    kemtls_settings_free(it);
}

enum { WARNING_SIZE = 512 };

static void keep(void *context, const char *message) {
    snprintf(context, WARNING_SIZE, "%s", message);
}

static void warnings_reach_the_handler(void) {
    static char warning[WARNING_SIZE];
    OK(as_server(SIDE(HOLDING("expired"))));
    OK(kemtls_on_warning(keep, warning));
    FAILS(kemtls_on_warning(keep, NULL), STATE, "already");
    OK(as_server(SIDE(TRUSTING, HOLDING("server"), .crl = "ca.crl")));
    OK(as_server(SIDE(.chain = "old-and-new.pem", .key = "expired.key")));
    SAME(warning, "");
    OK(as_server(SIDE(HOLDING("expired"))));
    CHECK(strstr(warning, "expired.pem: ") && strstr(warning, " expired"));
    OK(as_client(SIDE(.ca = "root-and-crl.pem")));
    CHECK(strstr(warning, "root-and-crl.pem: skipped"));
}

static void fail_while_exiting(void) {
    CHECK(kemtls_close(NULL) == KEMTLS_ERROR_ARGUMENT && *kemtls_error_message());
    end(settle(start_plain()));
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    SAME(kemtls_version(), argv[1]);
    null_settings_and_configurations();
    a_null_connection();
    a_bad_buffer_harms_no_connection();
    bad_files_and_names();
    no_setting_is_ignored();
    an_unheeded_failure_lets_nobody_in();
    warnings_reach_the_handler();
    return atexit(fail_while_exiting);
}
