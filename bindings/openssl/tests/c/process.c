/* Threads, fork and unloading: process fork GROUP, or process unload LIBRARY. */

#define _GNU_SOURCE

#include <pthread.h>
#include <stdatomic.h>

#include <openssl/core_dispatch.h>

#include "common.h"

enum { THREADS = 2, CHILDREN = 8, BEFORE_FORK = 41, EACH = 10 };

static const char *group;
static EVP_PKEY *fixed_key;
static atomic_int stop;

/* One write, so that the lines of threads and processes stay whole. */
static void print(const char *kind, const struct bytes *value)
{
    char line[64];
    int len = snprintf(line, sizeof line, "%s ", kind);

    for (size_t i = 0; i < 16; i++)
        len += snprintf(line + len, 3, "%02x", value->data[i]);
    line[len++] = '\n';
    CHECK(write(STDOUT_FILENO, line, (size_t)len) == len);
}

/* Prints the start of each key, which in these groups is the pooled part, and of each secret. */
static void draw(int count)
{
    struct bytes share, reply, secret;

    for (int i = 0; i < count; i++) {
        EVP_PKEY *key = generate(group);

        CHECK(get(key, "pub", &share) && encapsulate(key, &reply, &secret) && opens(NULL, key, &reply, &secret));
        print("key", &share);
        CHECK(encapsulate(fixed_key, &reply, &secret));
        print("secret", &secret);
        EVP_PKEY_free(key);
    }
}

static void *draw_in_thread(void *unused)
{
    draw(BEFORE_FORK);
    return unused;
}

/* Fills pools without end. It goes round libcrypto, whose own locks do not survive a fork. */
static void *keep_generating(void *provider)
{
    int no_cache = 0;
    const OSSL_ALGORITHM *row = OSSL_PROVIDER_query_operation(provider, OSSL_OP_KEYMGMT, &no_cache);
    const OSSL_DISPATCH *functions[64] = { NULL };
    void *generator;

    while (strcmp(row->algorithm_names, group) != 0)
        row++;
    for (const OSSL_DISPATCH *entry = row->implementation; entry->function_id != 0; entry++)
        functions[entry->function_id] = entry;
    generator = OSSL_FUNC_keymgmt_gen_init(functions[OSSL_FUNC_KEYMGMT_GEN_INIT])(
        OSSL_PROVIDER_get0_provider_ctx(provider), OSSL_KEYMGMT_SELECT_KEYPAIR, NULL);
    while (!atomic_load(&stop)) {
        void *key = OSSL_FUNC_keymgmt_gen(functions[OSSL_FUNC_KEYMGMT_GEN])(generator, NULL, NULL);

        CHECK(key != NULL);
        OSSL_FUNC_keymgmt_free(functions[OSSL_FUNC_KEYMGMT_FREE])(key);
    }
    OSSL_FUNC_keymgmt_gen_cleanup(functions[OSSL_FUNC_KEYMGMT_GEN_CLEANUP])(generator);
    return NULL;
}

static void threads_and_forks(void)
{
    pthread_t threads[THREADS];
    OSSL_PROVIDER *provider;
    pid_t bare;

    fixed_key = generate(group);
    provider = OSSL_PROVIDER_load(NULL, "kemtls");
    CHECK(provider == EVP_PKEY_get0_provider(fixed_key));
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, draw_in_thread, NULL) == 0);
    /* This leaves the main thread's pool part full. */
    draw(BEFORE_FORK);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);

    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, keep_generating, provider) == 0);
    for (int i = 0; i < CHILDREN; i++) {
        pid_t child = fork();

        if (child == 0) {
            alarm(60);
            draw(EACH);
            _exit(0);
        }
        await_success(child);
    }
    atomic_store(&stop, 1);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);

    /* This one runs no fork handlers. */
    bare = _Fork();
    if (bare == 0) {
        draw(EACH);
        _exit(0);
    }
    await_success(bare);
    draw(EACH);
    EVP_PKEY_free(fixed_key);
    OSSL_PROVIDER_unload(provider);
}

static pthread_barrier_t used, unloaded;

static void *outlive(void *library)
{
    struct bytes reply, secret;

    for (int i = 0; i < 12; i++) {
        EVP_PKEY *key = generate_with(library, i % 2 ? "SecP256r1MLKEM768" : "MLKEM768-RH", NULL);

        CHECK(encapsulate_with(library, key, NULL, &reply, &secret) && opens(library, key, &reply, &secret));
        EVP_PKEY_free(key);
    }
    OPENSSL_thread_stop_ex(library);
    pthread_barrier_wait(&used);
    pthread_barrier_wait(&unloaded);
    return NULL;
}

/* Threads with keys in their pools end after the provider is gone, and the last one never does. */
static void unload(const char *path)
{
    CHECK(pthread_barrier_init(&used, NULL, 2) == 0 && pthread_barrier_init(&unloaded, NULL, 2) == 0);
    for (int round = 0; round < 3; round++) {
        OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
        OSSL_PROVIDER *provider = OSSL_PROVIDER_load(library, path);
        struct bytes reply, secret;
        pthread_t thread;
        EVP_PKEY *key;

        CHECK(provider && pthread_create(&thread, NULL, outlive, library) == 0);
        key = generate_with(library, "sntrup761", NULL);
        CHECK(encapsulate_with(library, key, NULL, &reply, &secret));
        pthread_barrier_wait(&used);
        CHECK(OSSL_PROVIDER_unload(provider) && EVP_PKEY_get_size(key) == (int)reply.len && get(key, "pub", &reply));
        EVP_PKEY_free(key);
        OSSL_LIB_CTX_free(library);
        if (round < 2) {
            pthread_barrier_wait(&unloaded);
            CHECK(pthread_join(thread, NULL) == 0);
        }
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    group = argv[2];
    if (strcmp(argv[1], "fork") == 0)
        threads_and_forks();
    else
        unload(argv[2]);
    return 0;
}
