// Every number and function that programs may have been built against. The compiler refuses this
// file if the header differs from it. Add to it, and change nothing.

#include <kemtls.h>

#define KEMTLS_RESUME 1
#define KEMTLS_ALLOW_SIGNATURES 2
#define KEMTLS_REQUIRE_SIGNATURES 4
#define KEMTLS_NO_KEY_POOL 8
#define KEMTLS_ALLOW_ANONYMOUS 16
#define KEMTLS_OK 0
#define KEMTLS_AGAIN 1
#define KEMTLS_CLOSED 2
#define KEMTLS_ERROR_ARGUMENT (-1)
#define KEMTLS_ERROR_STATE (-2)
#define KEMTLS_ERROR_FILE (-3)
#define KEMTLS_ERROR_SETTINGS (-4)
#define KEMTLS_ERROR_IO (-5)
#define KEMTLS_ERROR_TIMEOUT (-6)
#define KEMTLS_ERROR_TRUNCATED (-7)
#define KEMTLS_ERROR_HANDSHAKE_CUT (-8)
#define KEMTLS_ERROR_ALERT (-9)
#define KEMTLS_ERROR_PROTOCOL (-10)
#define KEMTLS_ERROR_INCOMPATIBLE (-11)
#define KEMTLS_ERROR_NOT_PROVEN (-12)
#define KEMTLS_ERROR_CERTIFICATE (-13)
#define KEMTLS_ERROR_UNKNOWN_CA (-14)
#define KEMTLS_ERROR_WRONG_NAME (-15)
#define KEMTLS_ERROR_EXPIRED (-16)
#define KEMTLS_ERROR_REVOKED (-17)
#define KEMTLS_ERROR_PIN_MISMATCH (-18)
#define KEMTLS_ERROR_NO_CERTIFICATE (-19)
#define KEMTLS_ERROR_DENIED (-20)
#define KEMTLS_ERROR_OVERLOADED (-21)
#define KEMTLS_ERROR_INTERNAL (-22)

const char *kemtls_version(void);
const char *kemtls_error_message(void);
int kemtls_on_warning(void (*handler)(void *context, const char *message), void *context);
int kemtls_settings_new(kemtls_settings **out);
void kemtls_settings_free(kemtls_settings *settings);
int kemtls_settings_load_ca(kemtls_settings *settings, const char *path);
int kemtls_settings_load_crl(kemtls_settings *settings, const char *path);
int kemtls_settings_load_certificate(kemtls_settings *settings, const char *chain_path, const char *key_path, const char *passphrase);
int kemtls_settings_load_pin(kemtls_settings *settings, const char *path);
int kemtls_settings_load_pdk_key(kemtls_settings *settings, const char *path, const char *passphrase);
int kemtls_settings_set_key_cache(kemtls_settings *settings, const char *directory);
int kemtls_settings_set_groups(kemtls_settings *settings, const char *names);
int kemtls_settings_add_alpn(kemtls_settings *settings, const char *protocol);
int kemtls_settings_add_flags(kemtls_settings *settings, uint32_t flags);
int kemtls_client_config_new(const kemtls_settings *settings, kemtls_client_config **out);
void kemtls_client_config_free(kemtls_client_config *config);
int kemtls_server_config_new(const kemtls_settings *settings, kemtls_server_config **out);
void kemtls_server_config_free(kemtls_server_config *config);
int kemtls_client_new(const kemtls_client_config *config, const char *server_name, kemtls_connection **out);
int kemtls_server_new(const kemtls_server_config *config, kemtls_connection **out);
void kemtls_connection_free(kemtls_connection *connection);
int kemtls_receive(kemtls_connection *connection, const void *bytes, size_t len);
int kemtls_receive_end(kemtls_connection *connection);
int kemtls_peek_output(kemtls_connection *connection, void *buffer, size_t capacity, size_t *len);
int kemtls_consume_output(kemtls_connection *connection, size_t len);
int kemtls_read(kemtls_connection *connection, void *buffer, size_t capacity, size_t *len);
int kemtls_write(kemtls_connection *connection, const void *data, size_t len, size_t *taken);
int kemtls_close(kemtls_connection *connection);
int kemtls_deny(kemtls_connection *connection);
int kemtls_export(kemtls_connection *connection, const char *label, const void *context, size_t context_len, void *out, size_t out_len);
bool kemtls_has_output(const kemtls_connection *connection);
bool kemtls_can_write(const kemtls_connection *connection);
bool kemtls_is_confirmed(const kemtls_connection *connection);
bool kemtls_is_worth_retrying(const kemtls_connection *connection);
int kemtls_alert(const kemtls_connection *connection);
const char *kemtls_mode(const kemtls_connection *connection);
const char *kemtls_group(const kemtls_connection *connection);
const char *kemtls_cipher_suite(const kemtls_connection *connection);
const char *kemtls_alpn(const kemtls_connection *connection);
const char *kemtls_server_name(const kemtls_connection *connection);
const char *kemtls_peer_fingerprint(const kemtls_connection *connection);
const char *kemtls_peer_name(const kemtls_connection *connection, size_t index);
const uint8_t *kemtls_peer_certificate(const kemtls_connection *connection, size_t *len);
int kemtls_fd_handshake(kemtls_connection *connection, int fd, int timeout_ms);
int kemtls_fd_read(kemtls_connection *connection, int fd, void *buffer, size_t capacity, size_t *len);
int kemtls_fd_write(kemtls_connection *connection, int fd, const void *data, size_t len, size_t *taken);
int kemtls_fd_close(kemtls_connection *connection, int fd);
