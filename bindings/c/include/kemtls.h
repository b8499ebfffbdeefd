// KEMTLS and TLS 1.3 for C. The code is unaudited, and the protocol is a draft.
// The licence is MIT or Apache-2.0, at your option. `make header` generates this file.
//
// Settings make a configuration, and a configuration makes connections. A connection does no I/O:
//
//                       from the peer     to the peer
//   records             kemtls_receive    kemtls_peek_output, kemtls_consume_output
//   application data    kemtls_read       kemtls_write
//
// The kemtls_fd_ calls do all of that over a socket, and block.
//
// Errors
//   A negative kemtls_status is an error, and kemtls_error_message says why. Later releases may
//   add errors. A panic is caught, and is KEMTLS_ERROR_INTERNAL. Running out of memory aborts.
//
// Pointers
//   A _new call stores an object in *out, or NULL if it fails. The caller owns that, and frees it
//   once with the matching _free. Objects may be freed in any order.
//   The caller keeps whatever it passes in, which need only last for the call. A string ends with
//   NUL, a buffer has as many bytes as its length says, and no two arguments overlap.
//   A pointer that a connection returns is the connection's, and lasts until that is freed.
//   NULL is KEMTLS_ERROR_ARGUMENT, except for input of length 0 and where a comment allows it. So
//   are a negative length and a capacity of 0. A call without a status returns false, NULL or -1.
//
// Threads
//   Configurations may be shared. Any other object may move between threads, but only one uses it
//   at a time. A thread needs 512 KiB of stack, and must not be cancelled during a call.
//   The library starts no threads. After fork in a process without other threads, both sides may
//   use a configuration, but only one a connection.
//
// Sockets
//   `fd` is a connected stream socket, which the caller owns and keeps open during the call.
//   The calls go on after a signal, and raise no SIGPIPE. They wait even with O_NONBLOCK.
//   SO_RCVTIMEO and SO_SNDTIMEO limit each wait, which then ends with KEMTLS_ERROR_TIMEOUT.
//   A call that refuses the peer shuts down sending, and reads on for up to a second so that the
//   peer gets the alert and not a reset.

#ifndef KEMTLS_H
#define KEMTLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Both sides: resume earlier connections of the same configuration with tickets.
#define KEMTLS_RESUME 1

// Client: also accept a server that signs, as in ordinary TLS 1.3, and offer classical groups.
#define KEMTLS_ALLOW_SIGNATURES 2

// Client: accept only a server that signs. It does not go with KEMTLS_ALLOW_SIGNATURES.
#define KEMTLS_REQUIRE_SIGNATURES 4

// Client: make no ephemeral keys ahead of time. Set it in a virtual machine that may be cloned.
#define KEMTLS_NO_KEY_POOL 8

// Server with CAs: let in a client that sends no certificate.
#define KEMTLS_ALLOW_ANONYMOUS 16

// What a client's connections share. Any number of threads may use it at once.
typedef struct kemtls_client_config kemtls_client_config;

// One end of a connection. One thread uses it at a time, even to ask a question.
//
// After any call there may be output to send. That includes a call that failed: the output then
// ends with the alert that tells the peer why. A failure of the protocol is final.
typedef struct kemtls_connection kemtls_connection;

// What a server's connections share. Any number of threads may use it at once.
typedef struct kemtls_server_config kemtls_server_config;

// What a configuration is made from. One thread uses it at a time.
//
// Files are PEM or DER, and are read at once. A call that fails adds nothing. After one for a CA, a
// CRL or a pin, no configuration can be made without such a thing, since it would trust too many.
typedef struct kemtls_settings kemtls_settings;

// KEMTLS_OK, KEMTLS_AGAIN, KEMTLS_CLOSED, or a negative KEMTLS_ERROR_ number.
typedef int kemtls_status;

// The call did its job.
#define KEMTLS_OK 0

// Nothing was read or written yet. Send the output, receive more, and call again.
#define KEMTLS_AGAIN 1

// The peer has closed cleanly, and all its data has been read.
#define KEMTLS_CLOSED 2

// A null pointer, an impossible length, or an unknown name or number.
#define KEMTLS_ERROR_ARGUMENT (-1)

// The call does not fit the object's state, such as a write after closing.
#define KEMTLS_ERROR_STATE (-2)

// A file cannot be read, or does not hold what it should.
#define KEMTLS_ERROR_FILE (-3)

// The settings are incomplete, or do not go together.
#define KEMTLS_ERROR_SETTINGS (-4)

// The socket failed, as when the peer resets it. Data may be missing.
#define KEMTLS_ERROR_IO (-5)

// A timeout ran out. The connection is still sound, and the call may be repeated.
#define KEMTLS_ERROR_TIMEOUT (-6)

// The stream ended without a clean close. Data may be missing.
#define KEMTLS_ERROR_TRUNCATED (-7)

// The stream ended before the connection was confirmed.
#define KEMTLS_ERROR_HANDSHAKE_CUT (-8)

// The peer sent an alert: see kemtls_alert.
#define KEMTLS_ERROR_ALERT (-9)

// The peer broke the protocol or a limit, or a record was changed on the way.
#define KEMTLS_ERROR_PROTOCOL (-10)

// The two sides have no version, group, kind of key or ALPN protocol in common.
#define KEMTLS_ERROR_INCOMPATIBLE (-11)

// One side lacks its private key, or the handshake was changed on the way.
#define KEMTLS_ERROR_NOT_PROVEN (-12)

// The peer's chain is not valid, for a reason that has no number of its own.
#define KEMTLS_ERROR_CERTIFICATE (-13)

// The peer's chain leads to no trusted CA.
#define KEMTLS_ERROR_UNKNOWN_CA (-14)

// The server's certificate is for another name.
#define KEMTLS_ERROR_WRONG_NAME (-15)

// A certificate of the peer has expired, or is not valid yet.
#define KEMTLS_ERROR_EXPIRED (-16)

// A certificate of the peer is revoked.
#define KEMTLS_ERROR_REVOKED (-17)

// The server's key is not the pinned one.
#define KEMTLS_ERROR_PIN_MISMATCH (-18)

// The client sent no certificate, and one is required.
#define KEMTLS_ERROR_NO_CERTIFICATE (-19)

// This side called kemtls_deny.
#define KEMTLS_ERROR_DENIED (-20)

// The handshake was dropped, as too many others were holding memory.
#define KEMTLS_ERROR_OVERLOADED (-21)

// The system gave no random bytes, or the library has a bug.
#define KEMTLS_ERROR_INTERNAL (-22)

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The string is static.
const char *kemtls_version(void);

// Says why this thread's last failed call failed. It is never NULL, and is safe to print.
//
// The string is the library's, and lasts until another call fails on this thread or the thread
// ends. Its wording may change, so programs go by the number.
const char *kemtls_error_message(void);

// Has `handler` told of what is amiss but fails no call: an item that was skipped in a file, a
// certificate of our own that has expired, a key cache that cannot be written.
//
// It can be set once in a process, and `context` must last as long. It is called on the thread of
// the call that warns, so on several at once. It must return, and must not call this library.
// `message` is safe to print, and lasts until then. Without a handler, warnings are dropped.
kemtls_status kemtls_on_warning(void (*handler)(void *context, const char *message), void *context);

// Makes empty settings, which the caller frees with kemtls_settings_free.
kemtls_status kemtls_settings_new(kemtls_settings **out);

// Frees settings, which may be NULL. Configurations that were made from them live on.
void kemtls_settings_free(kemtls_settings *settings);

// Adds CAs to trust. A server with any requires a certificate from each client.
kemtls_status kemtls_settings_load_ca(kemtls_settings *settings, const char *path);

// Adds CRLs. With any, a peer is refused if they revoke it or do not cover it.
kemtls_status kemtls_settings_load_crl(kemtls_settings *settings, const char *path);

// Adds a chain of our own and its private key, which may be in the same file. Repeat it for more
// names or algorithms. `passphrase` may be NULL, unless the key is encrypted.
kemtls_status kemtls_settings_load_certificate(kemtls_settings *settings,
                                               const char *chain_path,
                                               const char *key_path,
                                               const char *passphrase);

// Client: accepts only the key in this public key or certificate, whatever the server's name.
//
// It needs no CA. With one, a chain that the server sends must be valid too; but with a KEM key the
// handshake is a PDK one, which has none. A pin neither expires nor can be revoked, so it does not
// go with CRLs. There can be only one.
kemtls_status kemtls_settings_load_pin(kemtls_settings *settings, const char *path);

// Server: adds a KEM private key without a certificate, for clients that pin it. `passphrase` may
// be NULL, unless the key is encrypted.
kemtls_status kemtls_settings_load_pdk_key(kemtls_settings *settings,
                                           const char *path,
                                           const char *passphrase);

// Client: learns each server's key, so that later handshakes are PDK ones. A pin goes before it.
//
// `directory` is created with the configuration, and processes can share it. If it is NULL, the
// keys are kept only in the configuration's memory.
kemtls_status kemtls_settings_set_key_cache(kemtls_settings *settings, const char *directory);

// Sets the groups for the key exchange in order of preference, such as "X25519MLKEM768:MLKEM1024".
// `kemtls algorithms` lists them. The default has the standard ones.
kemtls_status kemtls_settings_set_groups(kemtls_settings *settings, const char *names);

// Adds one ALPN protocol, such as "h2". Earlier ones are preferred.
kemtls_status kemtls_settings_add_alpn(kemtls_settings *settings, const char *protocol);

// Turns on KEMTLS_RESUME and its like, joined by `|`. An unknown flag is an error.
kemtls_status kemtls_settings_add_flags(kemtls_settings *settings, uint32_t flags);

// Makes a client's configuration, which the caller frees with kemtls_client_config_free.
//
// It needs a CA or a pin. A setting that is only for servers is an error.
kemtls_status kemtls_client_config_new(const kemtls_settings *settings, kemtls_client_config **out);

// Frees a configuration, which may be NULL. Its connections live on.
void kemtls_client_config_free(kemtls_client_config *config);

// Makes a server's configuration, which the caller frees with kemtls_server_config_free.
//
// It needs a certificate or a PDK key. A setting that is only for clients is an error.
kemtls_status kemtls_server_config_new(const kemtls_settings *settings, kemtls_server_config **out);

// Frees a configuration, which may be NULL. Its connections live on.
void kemtls_server_config_free(kemtls_server_config *config);

// Starts a client, which the caller frees with kemtls_connection_free. Its hello is in the output.
//
// `server_name` is the DNS name or IP address, without a port, that the server must prove.
kemtls_status kemtls_client_new(const kemtls_client_config *config,
                                const char *server_name,
                                kemtls_connection **out);

// Starts a server's end, which the caller frees with kemtls_connection_free.
kemtls_status kemtls_server_new(const kemtls_server_config *config, kemtls_connection **out);

// Wipes and frees a connection, which may be NULL. It sends nothing and closes no descriptor.
void kemtls_connection_free(kemtls_connection *connection);

// Takes all of `bytes` from the peer, cut anywhere.
//
// The data in them is held until it is read, so bound memory by reading before receiving more.
// Data that came before a failure stays readable.
kemtls_status kemtls_receive(kemtls_connection *connection, const void *bytes, size_t len);

// Reports that the peer's stream has ended. Unless the peer had closed cleanly, that is
// KEMTLS_ERROR_TRUNCATED or KEMTLS_ERROR_HANDSHAKE_CUT.
kemtls_status kemtls_receive_end(kemtls_connection *connection);

// Copies the start of the bytes that wait to be sent, and sets `*len`, which is 0 if none do.
// They stay in the output until kemtls_consume_output.
kemtls_status kemtls_peek_output(kemtls_connection *connection,
                                 void *buffer,
                                 size_t capacity,
                                 size_t *len);

// Drops the first `len` bytes of the output, once they are sent. More than there are is an error.
kemtls_status kemtls_consume_output(kemtls_connection *connection, size_t len);

// Moves the peer's data into `buffer`, and sets `*len`. None comes before confirmation.
//
// KEMTLS_OK means at least one byte. Otherwise it is KEMTLS_AGAIN, KEMTLS_CLOSED or an error.
kemtls_status kemtls_read(kemtls_connection *connection,
                          void *buffer,
                          size_t capacity,
                          size_t *len);

// Encrypts the start of `data` into the output, and sets `*taken`, which may be less than `len`.
//
// It is KEMTLS_AGAIN until kemtls_can_write, and while about 64 KiB of output wait to be sent.
kemtls_status kemtls_write(kemtls_connection *connection,
                           const void *data,
                           size_t len,
                           size_t *taken);

// Puts a clean close into the output. The peer may go on sending.
//
// Before kemtls_can_write, this gives up the handshake, and is KEMTLS_ERROR_STATE.
kemtls_status kemtls_close(kemtls_connection *connection);

// Puts the alert access_denied into the output, for a peer that is not allowed in, and drops its
// unread data. Unless the connection had failed before, it now has with KEMTLS_ERROR_DENIED.
kemtls_status kemtls_deny(kemtls_connection *connection);

// Fills `out` with keying material that only the two ends share (RFC 9846, section 7.5), once the
// connection is confirmed. The caller wipes it.
kemtls_status kemtls_export(kemtls_connection *connection,
                            const char *label,
                            const void *context,
                            size_t context_len,
                            void *out,
                            size_t out_len);

// Whether bytes wait to be sent to the peer.
bool kemtls_has_output(const kemtls_connection *connection);

// Whether this side may write. That can be before the connection is confirmed.
//
// In a full KEMTLS handshake a client may write a round trip earlier: only the holder of the
// server's key can read that, but so could an impostor if the key leaks later. In the other modes
// a server may write before it knows who the client is. To avoid both, wait for confirmation.
bool kemtls_can_write(const kemtls_connection *connection);

// Whether the peer has proved its part of the handshake. Until then there is no peer, and an
// attacker may have chosen the mode, group, cipher suite, protocol and server name.
bool kemtls_is_confirmed(const kemtls_connection *connection);

// Whether a client's failed handshake may be due to a learned key or a ticket. Once the connection
// is freed, the next one of that configuration goes without them.
bool kemtls_is_worth_retrying(const kemtls_connection *connection);

// The number of the TLS alert that was sent or received when the connection failed, or -1.
int kemtls_alert(const kemtls_connection *connection);

// "kemtls", "kemtls-pdk", "tls13" or "resumed"; NULL until that is settled.
const char *kemtls_mode(const kemtls_connection *connection);

// The group of the key exchange, such as "X25519MLKEM768"; NULL until that is settled.
const char *kemtls_group(const kemtls_connection *connection);

// The cipher suite, such as "TLS_AES_128_GCM_SHA256"; NULL until that is settled.
const char *kemtls_cipher_suite(const kemtls_connection *connection);

// The ALPN protocol, or NULL.
const char *kemtls_alpn(const kemtls_connection *connection);

// The name that the client asked for, or NULL. A server learns only DNS names.
const char *kemtls_server_name(const kemtls_connection *connection);

// The SHA-256 of the peer's SubjectPublicKeyInfo, as 64 hex digits in lower case.
//
// It is NULL until the connection is confirmed, and for an anonymous client.
const char *kemtls_peer_fingerprint(const kemtls_connection *connection);

// A name in the confirmed peer's certificate, counting from 0, or NULL after the last.
//
// It begins with "dns:", "ip:", "email:" or "uri:", and is safe to print. A server that is known by
// a pin alone has the names in the pin's file, if any.
const char *kemtls_peer_name(const kemtls_connection *connection, size_t index);

// The confirmed peer's own certificate in DER, with its length in `*len`.
//
// It is NULL for an anonymous client, and for a server that is known by a bare key.
const uint8_t *kemtls_peer_certificate(const kemtls_connection *connection, size_t *len);

// Runs the handshake over `fd` until it is confirmed, for at most `timeout_ms` in all, which must
// be positive. It sets TCP_NODELAY. See "Sockets" above.
kemtls_status kemtls_fd_handshake(kemtls_connection *connection, int fd, int timeout_ms);

// Waits for the peer's data, moves it into `buffer`, and sets `*len`. Meanwhile it sends what the
// socket takes of the output.
//
// KEMTLS_OK means at least one byte. Otherwise it is KEMTLS_CLOSED or an error.
kemtls_status kemtls_fd_read(kemtls_connection *connection,
                             int fd,
                             void *buffer,
                             size_t capacity,
                             size_t *len);

// Sends all of `data`. Without kemtls_fd_handshake before it, it does so once kemtls_can_write.
//
// `*taken` is set even after an error. To go on after a timeout, call again with the rest, even
// if that is empty: some of what was taken may be unsent.
//
// It reads no data meanwhile. If the peer is also writing, and both write more than the sockets
// hold, they wait for each other until a timeout. Such a protocol needs the calls without I/O.
kemtls_status kemtls_fd_write(kemtls_connection *connection,
                              int fd,
                              const void *data,
                              size_t len,
                              size_t *taken);

// Sends a clean close, and succeeds only once the connection is confirmed. After kemtls_deny, it
// sends that alert and is KEMTLS_ERROR_DENIED.
//
// The peer may go on sending. Read until KEMTLS_CLOSED before closing `fd`: unread input resets a
// TCP connection, and the peer may then lose data.
kemtls_status kemtls_fd_close(kemtls_connection *connection, int fd);

#ifdef __cplusplus
} // extern "C"
#endif // __cplusplus

#endif /* KEMTLS_H */
