// Both ends in memory: every mode, and every way to be refused.

#include "support.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void works_as(const char *mode, struct pair pair) {
    settle(pair);
    say(pair.client, "ping");
    say(pair.server, "pong");
    settle(pair);
    hear(pair.server, "ping");
    hear(pair.client, "pong");
    SAME(kemtls_mode(pair.client), mode);
    SAME(kemtls_mode(pair.server), mode);
    end(pair);
}

static void a_client_may_write_before_it_is_confirmed(void) {
    struct pair pair = start(SIDE(TRUSTING, .groups = "mlkem1024, X25519MLKEM768", .alpn = "h2"),
                             SIDE(HOLDING("server"), .groups = "MLKEM1024", .alpn = "h2"));
    size_t taken = 1;
    CHECK(kemtls_write(pair.client, "x", 1, &taken) == KEMTLS_AGAIN && taken == 0);
    CHECK(!kemtls_can_write(pair.client) && !kemtls_mode(pair.client));
    deliver(pair.client, pair.server);
    deliver(pair.server, pair.client);
    CHECK(kemtls_can_write(pair.client) && !kemtls_is_confirmed(pair.client));
    CHECK(!kemtls_peer_name(pair.client, 0) && !kemtls_peer_fingerprint(pair.client));
    CHECK(state_of(pair.client) == KEMTLS_AGAIN);
    unsigned char ours[32], theirs[32];
    FAILS(kemtls_export(pair.client, "label", NULL, 0, ours, 32), STATE, "not authenticated");
    const char *lent = kemtls_group(pair.client);
    say(pair.client, "early");
    deliver(pair.client, pair.server);
    hear(pair.server, "early");
    deliver(pair.server, pair.client);

    CHECK(kemtls_is_confirmed(pair.client) && kemtls_alert(pair.client) == -1);
    SAME(kemtls_alpn(pair.client), "h2");
    SAME(kemtls_server_name(pair.server), "localhost");
    SAME(kemtls_cipher_suite(pair.client), kemtls_cipher_suite(pair.server));
    SAME(kemtls_peer_name(pair.client, 0), "dns:localhost");
    CHECK(!kemtls_peer_name(pair.client, 1) && !kemtls_peer_fingerprint(pair.server));
    SAME(lent, "MLKEM1024");
    OK(kemtls_export(pair.client, "label", "a", 1, ours, 32));
    OK(kemtls_export(pair.server, "label", "a", 1, theirs, 32));
    CHECK(memcmp(ours, theirs, 32) == 0);
    OK(kemtls_export(pair.server, "label", "b", 1, theirs, 32));
    CHECK(memcmp(ours, theirs, 32) != 0);
    end(pair);
}

static size_t read_file(const char *path, char *buffer, size_t capacity) {
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t len = fread(buffer, 1, capacity, file);
    fclose(file);
    return len;
}

static void a_server_learns_who_the_client_is(void) {
    struct pair pair = settle(start(SIDE(TRUSTING, HOLDING("client"), .crl = "ca.crl"),
                                    SIDE(TRUSTING, HOLDING("server"), .crl = "ca.crl")));
    const char *name = kemtls_peer_name(pair.server, 0);
    SAME(kemtls_peer_name(pair.server, 1), "ip:192.0.2.1");
    SAME(kemtls_peer_name(pair.server, 2), "email:web@example.org");
    SAME(kemtls_peer_name(pair.server, 3), "uri:spiffe://example.org/web");
    char expected[16384] = "";
    read_file("client.sha256", expected, 64);
    SAME(kemtls_peer_fingerprint(pair.server), expected);
    size_t len;
    const uint8_t *leaf = kemtls_peer_certificate(pair.server, &len);
    CHECK(len == read_file("client.der", expected, sizeof expected));

    OK(kemtls_deny(pair.server));
    settle(pair);
    FAILS(state_of(pair.server), DENIED, "not allowed in");
    FAILS(state_of(pair.client), ALERT, "access_denied");
    CHECK(kemtls_alert(pair.client) == 49);
    SAME(name, "dns:client.example");
    CHECK(memcmp(leaf, expected, len) == 0);
    end(pair);
}

static void every_mode_works(void) {
    const struct side server = {HOLDING("server")}, checking = {TRUSTING, HOLDING("server")};
    const struct side signer = {.chain = "signer.pem", .key = "locked.key", .passphrase = "sesame"};
    works_as("kemtls", start(SIDE(TRUSTING, .flags = KEMTLS_NO_KEY_POOL), server));
    works_as("kemtls", start(SIDE(TRUSTING, .flags = KEMTLS_ALLOW_SIGNATURES), server));
    works_as("kemtls", start(SIDE(TRUSTING),
                             SIDE(TRUSTING, HOLDING("server"), .flags = KEMTLS_ALLOW_ANONYMOUS)));
    works_as("kemtls-pdk", start(SIDE(.pin = "server.pem", HOLDING("client")), checking));
    works_as("kemtls-pdk", start(SIDE(.pin = "server.pub"), SIDE(.pdk_key = "server.key")));
    works_as("tls13", start(SIDE(TRUSTING, .flags = KEMTLS_ALLOW_SIGNATURES), signer));
    works_as("tls13", start(SIDE(TRUSTING, .flags = KEMTLS_REQUIRE_SIGNATURES), signer));
    works_as("kemtls", start(SIDE(TRUSTING, .cache = "keys"), server));
    works_as("kemtls-pdk", start(SIDE(TRUSTING, .cache = "keys"), server));

    kemtls_server_config *resuming = server_config(SIDE(HOLDING("server"), .flags = KEMTLS_RESUME));
    kemtls_client_config *learner = client_config(SIDE(TRUSTING, .cache = ""));
    kemtls_client_config *returner = client_config(SIDE(TRUSTING, .flags = KEMTLS_RESUME));
    works_as("kemtls", pair_of(learner, resuming));
    works_as("kemtls-pdk", pair_of(learner, resuming));
    works_as("kemtls", pair_of(returner, resuming));
    works_as("resumed", pair_of(returner, resuming));

    struct pair pair = pair_of(learner, resuming);
    deliver(pair.client, pair.server);
    FAILS(kemtls_receive(pair.client, "\25\3\3\0\2\2\50", 7), ALERT, "handshake_failure");
    CHECK(kemtls_is_worth_retrying(pair.client));
    end(pair);
    works_as("kemtls", pair_of(learner, resuming));
    kemtls_client_config_free(learner);
    kemtls_client_config_free(returner);
    kemtls_server_config_free(resuming);
}

static void each_refusal_has_its_number_and_reaches_the_peer(void) {
    const struct side trusting = {TRUSTING}, server = {HOLDING("server")};
    const struct side checking = {TRUSTING, HOLDING("server"), .crl = "ca.crl"};
    const struct {
        struct side client, server;
        bool by_server;
        kemtls_status status;
    } cases[] = {
        {{.ca = "other/root.pem"}, server, false, KEMTLS_ERROR_UNKNOWN_CA},
        {trusting, {HOLDING("elsewhere")}, false, KEMTLS_ERROR_WRONG_NAME},
        {trusting, {HOLDING("expired")}, false, KEMTLS_ERROR_EXPIRED},
        {{TRUSTING, .crl = "ca.crl"}, {HOLDING("revoked")}, false, KEMTLS_ERROR_REVOKED},
        {{TRUSTING, .crl = "other.crl"}, server, false, KEMTLS_ERROR_CERTIFICATE},
        {{TRUSTING, .pin = "elsewhere.pub"}, server, false, KEMTLS_ERROR_PIN_MISMATCH},
        {trusting, checking, true, KEMTLS_ERROR_NO_CERTIFICATE},
        {{TRUSTING, HOLDING("revoked")}, checking, true, KEMTLS_ERROR_REVOKED},
        {trusting, {HOLDING("signer")}, true, KEMTLS_ERROR_INCOMPATIBLE},
        {{TRUSTING, .flags = KEMTLS_REQUIRE_SIGNATURES}, server, true, KEMTLS_ERROR_INCOMPATIBLE},
        {trusting, {HOLDING("server"), .groups = "X25519"}, true, KEMTLS_ERROR_INCOMPATIBLE},
        {{TRUSTING, .alpn = "a"}, {HOLDING("server"), .alpn = "b"}, true, KEMTLS_ERROR_INCOMPATIBLE},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct pair pair = settle(start(cases[i].client, cases[i].server));
        kemtls_connection *refuser = cases[i].by_server ? pair.server : pair.client;
        kemtls_connection *refused = cases[i].by_server ? pair.client : pair.server;
        CHECK(state_of(refuser) == cases[i].status);
        CHECK(!kemtls_can_write(refuser) && !kemtls_peer_fingerprint(refuser));
        FAILS(state_of(refused), ALERT, "the peer sent the alert");
        CHECK(kemtls_alert(refuser) > 0 && kemtls_alert(refuser) == kemtls_alert(refused));
        end(pair);
    }
}

static void a_clean_close_differs_from_a_cut(void) {
    struct pair pair = settle(start_plain());
    say(pair.client, "last");
    OK(kemtls_close(pair.client));
    size_t taken;
    FAILS(kemtls_write(pair.client, "x", 1, &taken), STATE, "has closed");
    settle(pair);
    OK(kemtls_receive_end(pair.server));
    hear(pair.server, "last");
    CHECK(state_of(pair.server) == KEMTLS_CLOSED);
    say(pair.server, "reply");
    settle(pair);
    FAILS(kemtls_receive_end(pair.client), TRUNCATED, "data may be missing");
    hear(pair.client, "reply");
    FAILS(state_of(pair.client), TRUNCATED, "data may be missing");
    end(pair);

    pair = start_plain();
    FAILS(kemtls_close(pair.client), STATE, "has closed");
    deliver(pair.client, pair.server);
    CHECK(state_of(pair.server) < 0);
    end(pair);

    pair = start_plain();
    FAILS(kemtls_receive_end(pair.client), HANDSHAKE_CUT, "during the handshake");
    FAILS(kemtls_receive(pair.server, "GET / HTTP/1.1\r\n", 16), INCOMPATIBLE, "plain HTTP");
    end(pair);
}

static kemtls_status deliver_changed(kemtls_connection *from, kemtls_connection *to) {
    unsigned char bytes[4096];
    size_t len;
    OK(kemtls_peek_output(from, bytes, sizeof bytes, &len));
    bytes[len - 1] ^= 1;
    return kemtls_receive(to, bytes, len);
}

static void a_changed_record_is_refused(void) {
    struct pair pair = settle(start_plain());
    say(pair.client, "data");
    FAILS(deliver_changed(pair.client, pair.server), PROTOCOL, "did not decrypt");
    end(pair);

    pair = start_plain();
    deliver(pair.client, pair.server);
    deliver(pair.server, pair.client);
    FAILS(deliver_changed(pair.client, pair.server), NOT_PROVEN, "different keys");
    end(pair);
}

static void output_is_bounded(void) {
    static const char data[100000];
    struct pair pair = settle(start_plain());
    size_t taken;
    OK(kemtls_write(pair.client, data, sizeof data, &taken));
    CHECK(taken > 0 && taken < sizeof data);
    CHECK(kemtls_write(pair.client, data, 1, &taken) == KEMTLS_AGAIN);
    settle(pair);
    say(pair.client, "more");
    end(pair);
}

struct configs {
    kemtls_client_config *client;
    kemtls_server_config *server;
};

static void *connect_often(void *argument) {
    const struct configs *configs = argument;
    SAME(kemtls_error_message(), "");
    for (int i = 0; i < 10; i++) {
        struct pair pair = settle(pair_of(configs->client, configs->server));
        CHECK(kemtls_is_confirmed(pair.client) && kemtls_is_confirmed(pair.server));
        end(pair);
    }
    FAILS(kemtls_close(NULL), ARGUMENT, "connection is NULL");
    return NULL;
}

static void threads_share_configurations(void) {
    struct configs configs = {client_config(SIDE(TRUSTING, .cache = "", .flags = KEMTLS_RESUME)),
                              server_config(SIDE(HOLDING("server"), .flags = KEMTLS_RESUME))};
    FAILS(kemtls_settings_new(NULL), ARGUMENT, "out is NULL");
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, connect_often, &configs) == 0);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    SAME(kemtls_error_message(), "out is NULL");
    kemtls_client_config_free(configs.client);
    kemtls_server_config_free(configs.server);
}

static void a_forked_child_uses_no_key_of_its_parent(void) {
    kemtls_client_config *client = client_config(SIDE(TRUSTING));
    kemtls_server_config *server = server_config(SIDE(HOLDING("server")));
    works_as("kemtls", pair_of(client, server));
    int ends[2], status;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    struct pair pair = pair_of(client, server);
    // The last 100 of these bytes lie within the key share.
    char hello[700], other[sizeof hello];
    size_t len;
    OK(kemtls_peek_output(pair.client, hello, sizeof hello, &len));
    works_as("kemtls", pair);
    if (child == 0)
        _exit(write(ends[1], hello, len) != sizeof hello);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(read(ends[0], other, len) == sizeof hello && memcmp(hello + 600, other + 600, 100) != 0);
    close(ends[0]);
    close(ends[1]);
    kemtls_client_config_free(client);
    kemtls_server_config_free(server);
}

int main(void) {
    a_client_may_write_before_it_is_confirmed();
    a_server_learns_who_the_client_is();
    every_mode_works();
    each_refusal_has_its_number_and_reaches_the_peer();
    a_clean_close_differs_from_a_cut();
    a_changed_record_is_refused();
    output_is_bounded();
    threads_share_configurations();
    a_forked_child_uses_no_key_of_its_parent();
    return 0;
}
