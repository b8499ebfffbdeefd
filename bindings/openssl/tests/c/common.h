/* What the test programs share. Each runs the case that its first argument names. */

#ifndef COMMON_H
#define COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
/* The call fails, and the first error in the queue has this text. */
#define REFUSED(succeeded, text) CHECK(!(succeeded) && first_error_has(text))

struct bytes {
    size_t len;
    unsigned char data[32768];
};

static inline void check(int holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: %s\n", file, line, condition);
        ERR_print_errors_fp(stderr);
        _exit(1);
    }
}

static inline int first_error_has(const char *text)
{
    const char *data = "";

    if (!ERR_peek_error_data(&data, NULL) || !strstr(data, text))
        return 0;
    ERR_clear_error();
    return 1;
}

static inline int same(const struct bytes *a, const struct bytes *b)
{
    return a->len == b->len && memcmp(a->data, b->data, a->len) == 0;
}

static inline EVP_PKEY *generate_with(OSSL_LIB_CTX *library, const char *name, const OSSL_PARAM *params)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(library, name, NULL);
    EVP_PKEY *key = NULL;

    CHECK(context && EVP_PKEY_keygen_init(context) == 1);
    if (!params || EVP_PKEY_CTX_set_params(context, params) == 1)
        CHECK(EVP_PKEY_keygen(context, &key) == 1);
    EVP_PKEY_CTX_free(context);
    return key;
}

static inline EVP_PKEY *generate(const char *name)
{
    EVP_PKEY *key = generate_with(NULL, name, NULL);

    CHECK(strcmp(OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)), "kemtls") == 0);
    return key;
}

static inline EVP_PKEY *import(OSSL_LIB_CTX *library, const char *name, OSSL_PARAM *params)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(library, name, NULL);
    EVP_PKEY *key = NULL;
    int imported;

    CHECK(context && EVP_PKEY_fromdata_init(context) == 1);
    imported = EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, params);
    EVP_PKEY_CTX_free(context);
    return imported == 1 ? key : NULL;
}

static inline int get(const EVP_PKEY *key, const char *name, struct bytes *value)
{
    return EVP_PKEY_get_octet_string_param(key, name, value->data, sizeof value->data, &value->len);
}

static inline int encapsulate_with(OSSL_LIB_CTX *library, EVP_PKEY *key, const OSSL_PARAM *params,
                                   struct bytes *reply, struct bytes *secret)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(library, key, NULL);
    int done;

    reply->len = secret->len = sizeof reply->data;
    done = EVP_PKEY_encapsulate_init(context, params) == 1
           && EVP_PKEY_encapsulate(context, reply->data, &reply->len, secret->data, &secret->len) == 1;
    EVP_PKEY_CTX_free(context);
    return done;
}

static inline int encapsulate(EVP_PKEY *key, struct bytes *reply, struct bytes *secret)
{
    return encapsulate_with(NULL, key, NULL, reply, secret);
}

static inline EVP_PKEY_CTX *decapsulator(OSSL_LIB_CTX *library, EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(library, key, NULL);

    CHECK(context && EVP_PKEY_decapsulate_init(context, NULL) == 1);
    return context;
}

/* Whether decapsulation succeeds. If it does, it must give `expected`. */
static inline int opens_in(EVP_PKEY_CTX *context, const struct bytes *reply, const struct bytes *expected)
{
    struct bytes found;

    found.len = sizeof found.data;
    if (EVP_PKEY_decapsulate(context, found.data, &found.len, reply->data, reply->len) != 1)
        return 0;
    CHECK(same(&found, expected));
    return 1;
}

static inline int opens(OSSL_LIB_CTX *library, EVP_PKEY *key, const struct bytes *reply, const struct bytes *expected)
{
    EVP_PKEY_CTX *context = decapsulator(library, key);
    int opened = opens_in(context, reply, expected);

    EVP_PKEY_CTX_free(context);
    return opened;
}

static inline void await_success(pid_t child)
{
    int status = -1;

    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(status == 0);
}

#endif
