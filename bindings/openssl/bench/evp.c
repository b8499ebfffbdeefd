/* Times a KEM through EVP, in OpenSSL's provider and in ours: evp LIBRARY [ALGORITHM [ROUNDS]].
 * Both run the same calls, in turns. The clock is the whole process's CPU time. */

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

/* A multiple of every batch, so that a turn pays for each pooled key that it takes. */
enum { TURN = 64, MOST_ROUNDS = 1001, ROOM = 4096 };

struct side {
    OSSL_LIB_CTX *library;
    const char *algorithm;
    EVP_PKEY_CTX *generator, *encapsulator, *decapsulator;
    EVP_PKEY *keys[TURN];
    unsigned char *shares[TURN], replies[TURN][ROOM], reply[ROOM];
    size_t share_len, reply_len;
};

static void check(int ok)
{
    if (!ok) {
        ERR_print_errors_fp(stderr);
        fputs("an operation failed\n", stderr);
        exit(1);
    }
}

static double microseconds(void)
{
    struct timespec now;

    check(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now) == 0);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static EVP_PKEY_CTX *context(const struct side *side, EVP_PKEY *key)
{
    EVP_PKEY_CTX *made = key ? EVP_PKEY_CTX_new_from_pkey(side->library, key, NULL)
                             : EVP_PKEY_CTX_new_from_name(side->library, side->algorithm, NULL);

    check(made != NULL);
    return made;
}

static void encapsulate(struct side *side, EVP_PKEY_CTX *encapsulator, unsigned char *reply)
{
    unsigned char secret[128];
    size_t secret_len = sizeof secret;

    side->reply_len = ROOM;
    check(EVP_PKEY_encapsulate(encapsulator, reply, &side->reply_len, secret, &secret_len) == 1);
}

static void decapsulate(const struct side *side, EVP_PKEY_CTX *decapsulator, const unsigned char *reply)
{
    unsigned char secret[128];
    size_t secret_len = sizeof secret;

    check(EVP_PKEY_decapsulate(decapsulator, secret, &secret_len, reply, side->reply_len) == 1);
}

/* One key and one context for all calls, as in `openssl speed`. Expanding the key is not timed. */

static void kept_keygen(struct side *side, int i)
{
    EVP_PKEY *key = NULL;

    (void)i;
    check(EVP_PKEY_keygen(side->generator, &key) == 1);
    EVP_PKEY_free(key);
}

static void kept_encaps(struct side *side, int i)
{
    (void)i;
    encapsulate(side, side->encapsulator, side->reply);
}

static void kept_decaps(struct side *side, int i)
{
    (void)i;
    decapsulate(side, side->decapsulator, side->reply);
}

/* A new key and new contexts for each call, and a query for the lengths, as in libssl.
 * All work on the key is timed. */

static void fresh_keygen(struct side *side, int i)
{
    EVP_PKEY_CTX *generator = context(side, NULL);

    side->keys[i] = NULL;
    check(EVP_PKEY_keygen_init(generator) == 1 && EVP_PKEY_keygen(generator, &side->keys[i]) == 1);
    EVP_PKEY_CTX_free(generator);
    side->share_len = EVP_PKEY_get1_encoded_public_key(side->keys[i], &side->shares[i]);
}

static void fresh_encaps(struct side *side, int i)
{
    EVP_PKEY_CTX *generator = context(side, NULL), *encapsulator;
    EVP_PKEY *peer = NULL;
    size_t reply_len, secret_len;

    check(EVP_PKEY_paramgen_init(generator) == 1 && EVP_PKEY_paramgen(generator, &peer) == 1);
    check(EVP_PKEY_set1_encoded_public_key(peer, side->shares[i], side->share_len) == 1);
    encapsulator = context(side, peer);
    check(EVP_PKEY_encapsulate_init(encapsulator, NULL) == 1);
    check(EVP_PKEY_encapsulate(encapsulator, NULL, &reply_len, NULL, &secret_len) == 1);
    encapsulate(side, encapsulator, side->replies[i]);
    EVP_PKEY_CTX_free(encapsulator);
    EVP_PKEY_CTX_free(generator);
    EVP_PKEY_free(peer);
    OPENSSL_free(side->shares[i]);
}

static void fresh_decaps(struct side *side, int i)
{
    EVP_PKEY_CTX *decapsulator = context(side, side->keys[i]);
    size_t secret_len;

    check(EVP_PKEY_decapsulate_init(decapsulator, NULL) == 1);
    check(EVP_PKEY_decapsulate(decapsulator, NULL, &secret_len, side->replies[i], side->reply_len) == 1);
    decapsulate(side, decapsulator, side->replies[i]);
    EVP_PKEY_CTX_free(decapsulator);
    EVP_PKEY_free(side->keys[i]);
}

static const struct {
    const char *name;
    void (*run)(struct side *, int);
} OPERATIONS[] = {
    { "keygen, one context", kept_keygen }, { "encaps, one key", kept_encaps },
    { "decaps, one key", kept_decaps },     { "keygen, as libssl", fresh_keygen },
    { "encaps, as libssl", fresh_encaps },  { "decaps, as libssl", fresh_decaps },
};
enum { COUNT = sizeof OPERATIONS / sizeof *OPERATIONS };

static void set_up(struct side *side, const char *algorithm, const char *library)
{
    EVP_PKEY *key = NULL;

    side->algorithm = algorithm;
    side->library = OSSL_LIB_CTX_new();
    check(OSSL_PROVIDER_load(side->library, "default") != NULL);
    if (library) {
        check(OSSL_PROVIDER_load(side->library, library) != NULL);
        check(EVP_set_default_properties(side->library, "?provider=kemtls"));
    }
    side->generator = context(side, NULL);
    check(EVP_PKEY_keygen_init(side->generator) == 1 && EVP_PKEY_keygen(side->generator, &key) == 1);
    side->encapsulator = context(side, key);
    side->decapsulator = context(side, key);
    check(EVP_PKEY_encapsulate_init(side->encapsulator, NULL) == 1);
    check(EVP_PKEY_decapsulate_init(side->decapsulator, NULL) == 1);
    check(!strcmp(OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)), library ? library : "default"));
    check(EVP_PKEY_CTX_get0_provider(side->encapsulator) == EVP_PKEY_get0_provider(key));
    EVP_PKEY_free(key);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    static struct side sides[2];
    /* OpenSSL's time, ours, and their ratio. */
    static double samples[COUNT][3][MOST_ROUNDS];
    const char *algorithm = argc > 2 ? argv[2] : "ML-KEM-768";
    long rounds = argc > 3 ? strtol(argv[3], NULL, 10) : 101;

    check(argc > 1 && rounds > 0 && rounds <= MOST_ROUNDS);
    set_up(&sides[0], algorithm, NULL);
    set_up(&sides[1], algorithm, argv[1]);

    for (long round = 0; round < rounds; round++) {
        for (int operation = 0; operation < COUNT; operation++) {
            for (long turn = 0; turn < 2; turn++) {
                long side = (round + turn) % 2;
                double start = microseconds();

                for (int i = 0; i < TURN; i++)
                    OPERATIONS[operation].run(&sides[side], i);
                samples[operation][side][round] = (microseconds() - start) / TURN;
            }
            samples[operation][2][round] = samples[operation][0][round] / samples[operation][1][round];
        }
    }

    printf("| %s, µs | OpenSSL | Provider | Times as fast | Quartiles |\n|---|--:|--:|--:|--:|\n", algorithm);
    for (int operation = 0; operation < COUNT; operation++) {
        double (*of)[MOST_ROUNDS] = samples[operation];

        for (int column = 0; column < 3; column++)
            qsort(of[column], (size_t)rounds, sizeof(double), ascending);
        printf("| %s | %.1f | %.1f | %.2f | %.2f to %.2f |\n", OPERATIONS[operation].name, of[0][rounds / 2],
               of[1][rounds / 2], of[2][rounds / 2], of[2][rounds / 4], of[2][3 * rounds / 4]);
    }
    return 0;
}
