/* Keys through EVP: keys CASE GROUP... */

#define _GNU_SOURCE

#include <pthread.h>
#include <stdint.h>

#include "common.h"

static struct bytes share, reply, secret, other_reply, other_secret;

/* The key of a server, before it reads the client's share. */
static EVP_PKEY *empty_key(const char *group)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, group, NULL);
    EVP_PKEY *key = NULL;

    CHECK(context && EVP_PKEY_paramgen_init(context) == 1 && EVP_PKEY_CTX_set_group_name(context, group) == 1);
    CHECK(EVP_PKEY_paramgen(context, &key) == 1);
    EVP_PKEY_CTX_free(context);
    return key;
}

/* Prints the lengths of the share and the reply. */
static void exchange(const char *group)
{
    EVP_PKEY *client = generate(group), *server = empty_key(group), *stranger = generate(group);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, server, NULL);
    size_t reply_len = 0, secret_len = 0, short_len;

    CHECK(get(client, "encoded-pub-key", &share));
    REFUSED(encapsulate(server, &reply, &secret), "the key is empty");
    REFUSED(EVP_PKEY_set1_encoded_public_key(server, share.data, share.len - 1) == 1, "bytes, expected");
    REFUSED(EVP_PKEY_set1_encoded_public_key(server, share.data, share.len + 1) == 1, "bytes, expected");
    REFUSED(EVP_PKEY_set1_encoded_public_key(server, NULL, 0) == 1, "has 0 bytes");
    CHECK(EVP_PKEY_set1_encoded_public_key(server, share.data, share.len) == 1);
    REFUSED(EVP_PKEY_set1_encoded_public_key(client, share.data, share.len) == 1, "cannot change");
    CHECK(EVP_PKEY_eq(client, server) == 1 && EVP_PKEY_eq(client, stranger) == 0);
    CHECK(EVP_PKEY_public_check(context) == 1);
    REFUSED(EVP_PKEY_decapsulate_init(context, NULL) == 1, "no private half");

    CHECK(EVP_PKEY_encapsulate_init(context, NULL) == 1);
    CHECK(EVP_PKEY_encapsulate(context, NULL, &reply_len, NULL, &secret_len) == 1);
    short_len = reply_len - 1;
    REFUSED(EVP_PKEY_encapsulate(context, reply.data, &short_len, secret.data, &secret_len) == 1, "the ciphertext has");
    short_len = secret_len - 1;
    REFUSED(EVP_PKEY_encapsulate(context, reply.data, &reply_len, secret.data, &short_len) == 1, "the secret has");
    CHECK(encapsulate(server, &reply, &secret) && reply.len == reply_len && secret.len == secret_len);
    CHECK(encapsulate(server, &other_reply, &other_secret) && !same(&secret, &other_secret));
    CHECK(EVP_PKEY_get_size(server) == (int)reply_len);
    EVP_PKEY_CTX_free(context);

    /* None of this spends a single-use key. */
    context = EVP_PKEY_CTX_new_from_pkey(NULL, client, NULL);
    CHECK(EVP_PKEY_check(context) == 1 && EVP_PKEY_decapsulate_init(context, NULL) == 1);
    REFUSED(EVP_PKEY_decapsulate(context, other_secret.data, &short_len, reply.data, reply.len) == 1, "the secret has");
    CHECK(EVP_PKEY_decapsulate(context, NULL, &short_len, reply.data, reply.len) == 1 && short_len == secret_len);
    CHECK(opens_in(context, &reply, &secret));

    reply.len--;
    REFUSED(opens(NULL, stranger, &reply, &secret), "bytes, expected");
    printf("%s %zu %zu\n", group, share.len, reply_len);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(client);
    EVP_PKEY_free(server);
    EVP_PKEY_free(stranger);
}

static void other_group(const char *group)
{
    char other[] = "P-256";
    OSSL_PARAM params[] = { OSSL_PARAM_utf8_string("group", other, sizeof other), OSSL_PARAM_END };

    REFUSED(generate_with(NULL, group, params), ", not P-256");
}

/* A key that has only a type, one that has only "parameters", and one made after a pattern. */
static void partial_keys(const char *group)
{
    EVP_KEYMGMT *type = EVP_KEYMGMT_fetch(NULL, group, NULL);
    EVP_PKEY *key = generate(group), *typed = EVP_PKEY_new(), *empty = EVP_PKEY_new(), *next = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    OSSL_PARAM *exported = NULL;

    CHECK(get(key, "pub", &share) && EVP_PKEY_set_type_by_keymgmt(typed, type));
    CHECK(!get(typed, "pub", &reply) && EVP_PKEY_set1_encoded_public_key(typed, share.data, share.len) != 1);
    CHECK(!EVP_PKEY_todata(typed, EVP_PKEY_KEYPAIR, &exported) && EVP_PKEY_eq(typed, key) != 1);
    ERR_clear_error();

    CHECK(EVP_PKEY_copy_parameters(empty, key) == 1 && !get(empty, "pub", &reply));
    CHECK(EVP_PKEY_set1_encoded_public_key(empty, share.data, share.len) == 1 && EVP_PKEY_eq(empty, key) == 1);
    CHECK(EVP_PKEY_keygen_init(context) == 1 && EVP_PKEY_keygen(context, &next) == 1 && EVP_PKEY_eq(next, key) == 0);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(next);
    EVP_PKEY_free(empty);
    EVP_PKEY_free(typed);
    EVP_PKEY_free(key);
    EVP_KEYMGMT_free(type);
}

static void reuse(const char *group)
{
    EVP_PKEY *key = generate(group), *copy = EVP_PKEY_dup(key);

    for (int i = 0; i < 3; i++)
        CHECK(encapsulate(key, &reply, &secret) && opens(NULL, key, &reply, &secret));
    EVP_PKEY_free(key);
    CHECK(opens(NULL, copy, &reply, &secret));
    EVP_PKEY_free(copy);
}

static pthread_barrier_t start;

static void *race(void *context)
{
    pthread_barrier_wait(&start);
    return opens_in(context, &reply, &secret) ? context : NULL;
}

static void single_use(const char *group)
{
    enum { THREADS = 4 };
    unsigned char zeros[64] = { 0 };
    OSSL_PARAM seed[] = { OSSL_PARAM_octet_string("seed", zeros, sizeof zeros), OSSL_PARAM_END }, *exported = NULL;
    EVP_PKEY *key = generate(group), *copy = EVP_PKEY_dup(key);
    EVP_PKEY_CTX *contexts[THREADS];
    pthread_t threads[THREADS];
    int winners = 0;
    pid_t child;

    REFUSED(EVP_PKEY_todata(key, EVP_PKEY_KEYPAIR, &exported), "cannot be exported");
    REFUSED(get(key, "priv", &share), "cannot be exported");
    REFUSED(EVP_PKEY_get_raw_private_key(key, NULL, &share.len), "cannot be exported");
    CHECK(!get(key, "seed", &share));
    REFUSED(generate_with(NULL, group, seed), "takes no seed");
    REFUSED(import(NULL, group, seed), "cannot be imported");

    CHECK(encapsulate(key, &reply, &secret));
    child = fork();
    if (child == 0) {
        REFUSED(opens(NULL, key, &reply, &secret), "only in the process that made it");
        _exit(0);
    }
    await_success(child);

    contexts[0] = decapsulator(NULL, key);
    contexts[1] = decapsulator(NULL, key);
    contexts[2] = decapsulator(NULL, copy);
    contexts[3] = EVP_PKEY_CTX_dup(contexts[0]);
    CHECK(contexts[3] && pthread_barrier_init(&start, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, race, contexts[i]) == 0);
    for (int i = 0; i < THREADS; i++) {
        void *won = NULL;

        CHECK(pthread_join(threads[i], &won) == 0);
        winners += won != NULL;
    }
    CHECK(winners == 1 && pthread_barrier_destroy(&start) == 0);
    for (int i = 0; i < THREADS; i++) {
        REFUSED(opens_in(contexts[i], &reply, &secret), "decapsulates only once");
        EVP_PKEY_CTX_free(contexts[i]);
    }
    EVP_PKEY_free(copy);
    copy = EVP_PKEY_dup(key);
    REFUSED(opens(NULL, copy, &reply, &secret), "decapsulates only once");
    EVP_PKEY_free(copy);
    EVP_PKEY_free(key);

    /* A forged ciphertext is a use too, whether or not the KEM can tell. */
    key = generate(group);
    CHECK(encapsulate(key, &reply, &secret));
    other_reply = reply;
    other_reply.data[100] ^= 1;
    contexts[0] = decapsulator(NULL, key);
    other_secret.len = sizeof other_secret.data;
    EVP_PKEY_decapsulate(contexts[0], other_secret.data, &other_secret.len, other_reply.data, other_reply.len);
    ERR_clear_error();
    REFUSED(opens_in(contexts[0], &reply, &secret), "decapsulates only once");
    EVP_PKEY_CTX_free(contexts[0]);
    EVP_PKEY_free(key);
}

/* A key of `from` goes to `to` through its parameters, and opens what the other sends. */
static void move_key(const char *group, OSSL_LIB_CTX *from, OSSL_LIB_CTX *to)
{
    EVP_PKEY *key = generate_with(from, group, NULL), *moved;
    OSSL_PARAM *params = NULL;

    CHECK(EVP_PKEY_todata(key, EVP_PKEY_KEYPAIR, &params) && OSSL_PARAM_locate(params, "priv"));
    moved = import(to, group, params);
    CHECK(moved != NULL);
    CHECK(encapsulate_with(from, key, NULL, &reply, &secret) && opens(to, moved, &reply, &secret));
    CHECK(encapsulate_with(to, moved, NULL, &reply, &secret) && opens(from, key, &reply, &secret));
    CHECK(EVP_PKEY_get_bits(key) == EVP_PKEY_get_bits(moved));
    CHECK(EVP_PKEY_get_security_bits(key) == EVP_PKEY_get_security_bits(moved));
    CHECK(EVP_PKEY_get_size(key) == EVP_PKEY_get_size(moved));
    OSSL_PARAM_free(params);
    EVP_PKEY_free(moved);
    EVP_PKEY_free(key);
}

static void import_export(const char *group)
{
    static struct bytes private;
    EVP_PKEY *key = generate(group), *stranger = generate(group);
    OSSL_PARAM params[] = { OSSL_PARAM_END, OSSL_PARAM_END, OSSL_PARAM_END }, *exported = NULL;

    move_key(group, NULL, NULL);
    CHECK(EVP_PKEY_todata(key, EVP_PKEY_PUBLIC_KEY, &exported) && OSSL_PARAM_locate(exported, "pub"));
    CHECK(!OSSL_PARAM_locate(exported, "priv") && !OSSL_PARAM_locate(exported, "seed"));
    OSSL_PARAM_free(exported);

    REFUSED(import(NULL, group, params), "there is no seed");
    CHECK(get(key, "priv", &private) && get(stranger, "pub", &share));
    params[0] = OSSL_PARAM_construct_octet_string("priv", private.data, private.len);
    params[1] = OSSL_PARAM_construct_octet_string("pub", share.data, share.len);
    REFUSED(import(NULL, group, params), "another key's");
    params[1] = OSSL_PARAM_construct_end();
    private.data[private.len / 2 + 100] ^= 1;
    REFUSED(import(NULL, group, params), "invalid private key");
    params[0].data_size = 1;
    REFUSED(import(NULL, group, params), "invalid private key");
    params[0] = OSSL_PARAM_construct_size_t("pub", &share.len);
    REFUSED(import(NULL, group, params), "must be an octet string");
    memset(share.data + 200, 0xFF, 3);
    params[0] = OSSL_PARAM_construct_octet_string("pub", share.data, share.len);
    REFUSED(import(NULL, group, params), "3329 or more");
    EVP_PKEY_free(stranger);
    EVP_PKEY_free(key);
}

/* OpenSSL 3.5 or later. The pool's first keys are made alone, and the later ones in batches. */
static void like_stock(const char *group)
{
    OSSL_LIB_CTX *stock = OSSL_LIB_CTX_new();

    for (int i = 0; i < 20; i++) {
        move_key(group, NULL, stock);
        move_key(group, stock, NULL);
    }
    OSSL_LIB_CTX_free(stock);
}

/* How often the heap, in use or freed, holds the 16 bytes whose complement is `masked`. */
static int copies_on_heap(const unsigned char *masked)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512] = "";
    void *first = NULL, *last = NULL;
    int copies = 0;

    CHECK(maps != NULL);
    while (!strstr(line, "[heap]"))
        CHECK(fgets(line, sizeof line, maps) != NULL);
    CHECK(sscanf(line, "%p-%p", &first, &last) == 2 && fclose(maps) == 0);
    for (const unsigned char *at = first; at + 16 <= (const unsigned char *)sbrk(0); at++) {
        int i = 0;

        while (i < 16 && (at[i] ^ masked[i]) == 0xFF)
            i++;
        copies += i == 16;
    }
    return copies;
}

/* The ends of the private key and of the secret, since free() overwrites the start of a block. */
static void wiping(const char *group)
{
    for (int round = 0; round < 12; round++) {
        unsigned char key_end[16], secret_end[16];
        EVP_PKEY *key = generate(group);

        CHECK(get(key, "priv", &share) && encapsulate(key, &reply, &secret) && opens(NULL, key, &reply, &secret));
        if (round % 2) {
            OSSL_PARAM params[] = { OSSL_PARAM_octet_string("priv", share.data, share.len), OSSL_PARAM_END };

            EVP_PKEY_free(key);
            key = import(NULL, group, params);
        }
        for (size_t i = 0; i < 16; i++) {
            key_end[i] = (unsigned char)~share.data[share.len - 17 + i];
            secret_end[i] = (unsigned char)~secret.data[secret.len - 16 + i];
        }
        CHECK(copies_on_heap(key_end) > 0);
        EVP_PKEY_free(key);
        CHECK(copies_on_heap(key_end) == 0 && copies_on_heap(secret_end) == 0);
    }
}

enum { OUR_STACK = 1 << 20 };

/* The lowest address of the provider's stack: the only large mapping here above a guard page. */
static const unsigned char *our_stack(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], access[5];
    void *first, *last, *guard_end = NULL, *found = NULL;

    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps) && sscanf(line, "%p-%p %4s", &first, &last, access) == 3) {
        if (first == guard_end && access[1] == 'w' && (char *)last - (char *)first >= OUR_STACK) {
            CHECK(found == NULL);
            found = first;
        }
        guard_end = access[0] == '-' ? last : NULL;
    }
    CHECK(fclose(maps) == 0 && found != NULL);
    return found;
}

/* Only the top, where calls without secrets run, and the wiping's own frames may hold anything. */
static int is_wiped(const unsigned char *stack)
{
    static const unsigned char zeros[4096];
    int used = 0;

    for (const unsigned char *page = stack; page < stack + OUR_STACK - sizeof zeros; page += sizeof zeros) {
        if (memcmp(page, zeros, sizeof zeros) == 0)
            continue;
        for (size_t i = 0; i < sizeof zeros; i++)
            used += page[i] != 0;
    }
    return used < 64 && !memmem(stack, OUR_STACK, secret.data + 8, 16);
}

static int runs_outside(const OSSL_PARAM *params, void *stack)
{
    (void)params;
    return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack >= OUR_STACK;
}

/* Enough keys for the pool to make a batch. */
static void own_stack(const char *group)
{
    EVP_PKEY *key = generate(group);
    const unsigned char *stack = our_stack();
    const int waits_for_use = strncmp(group, "MLKEM", 5) == 0 && !strchr(group, '-');
    OSSL_PARAM *params = NULL;

    memset(secret.data, 0xA5, 32);
    CHECK(waits_for_use || is_wiped(stack));
    for (int i = 0; i < (strstr(group, "MLKEM") || strstr(group, "sntrup") ? 36 : 1); i++) {
        EVP_PKEY_free(key);
        key = generate(group);
        CHECK(waits_for_use || is_wiped(stack));
    }
    for (int i = 0; i < 2; i++)
        CHECK(encapsulate(key, &reply, &secret) && is_wiped(stack));
    CHECK(opens(NULL, key, &reply, &secret) && is_wiped(stack));
    CHECK(EVP_PKEY_export(key, EVP_PKEY_PUBLIC_KEY, runs_outside, (void *)stack));
    if (get(key, "priv", &share)) {
        CHECK(is_wiped(stack));
        CHECK(EVP_PKEY_todata(key, EVP_PKEY_KEYPAIR, &params) && is_wiped(stack));
        EVP_PKEY_free(key);
        key = import(NULL, group, params);
        CHECK(key && is_wiped(stack));
        CHECK(opens(NULL, key, &reply, &secret) && is_wiped(stack));
    }
    ERR_clear_error();
    OSSL_PARAM_free(params);
    EVP_PKEY_free(key);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *);
    } cases[] = {
        { "exchange", exchange },           { "reuse", reuse },           { "single_use", single_use },
        { "import_export", import_export }, { "like_stock", like_stock }, { "wiping", wiping },
        { "partial_keys", partial_keys },   { "own_stack", own_stack },   { "other_group", other_group },
    };

    for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        for (int group = 2; group < argc; group++)
            cases[i].run(argv[group]);
        return 0;
    }
    return 2;
}
