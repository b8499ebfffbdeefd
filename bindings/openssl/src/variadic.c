/* OpenSSL takes an error's text only as a va_list, which stable Rust cannot make. */

#include <stdarg.h>
#include <stdint.h>

typedef void vset_error_fn(const void *handle, uint32_t reason, const char *format, va_list arguments);

void kemtls_set_error(vset_error_fn *vset_error, const void *handle, uint32_t reason, const char *format, ...);

void kemtls_set_error(vset_error_fn *vset_error, const void *handle, uint32_t reason, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vset_error(handle, reason, format, arguments);
    va_end(arguments);
}
