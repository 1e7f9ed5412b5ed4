/* OpenSSL makes and checks the records. This file loads it, and connects it to memory. */
#include "tls.h"

#include <dlfcn.h>
#include <unistd.h>

/* OpenSSL's ABI, which is the same from 1.1.1 on. Declaring it here spares a build its headers. */
typedef struct SSL SSL;
typedef struct SSL_CTX SSL_CTX;
typedef struct BIO BIO;
typedef struct BIO_METHOD BIO_METHOD;

enum {
    OPENSSL_INIT_NO_ATEXIT = 0x80000,
    SSL_CTRL_SET_MIN_PROTO_VERSION = 123,
    SSL_CTRL_SET_MAX_PROTO_VERSION = 124,
    TLS1_3_VERSION = 0x304,
    SSL_KEY_UPDATE_NOT_REQUESTED = 0,
    BIO_TYPE_SOURCE_SINK = 0x400,
    BIO_CTRL_FLUSH = 11,
    BIO_FLAGS_READ = 1,
    BIO_FLAGS_SHOULD_RETRY = 8,
};

typedef unsigned ClientKey(SSL *, const char *hint, char *name, unsigned, unsigned char *,
                           unsigned);
typedef unsigned ServerKey(SSL *, const char *name, unsigned char *key, unsigned room);

#define OPENSSL_FUNCTIONS(X) \
    X(int, OPENSSL_init_ssl, (uint64_t, const void *)) \
    X(void, ERR_clear_error, (void)) \
    X(const void *, TLS_method, (void)) \
    X(SSL_CTX *, SSL_CTX_new, (const void *)) \
    X(long, SSL_CTX_ctrl, (SSL_CTX *, int, long, void *)) \
    X(int, SSL_CTX_set_ciphersuites, (SSL_CTX *, const char *)) \
    X(int, SSL_CTX_set_block_padding, (SSL_CTX *, size_t)) \
    X(int, SSL_CTX_set_num_tickets, (SSL_CTX *, size_t)) \
    X(void, SSL_CTX_set_psk_client_callback, (SSL_CTX *, ClientKey *)) \
    X(void, SSL_CTX_set_psk_server_callback, (SSL_CTX *, ServerKey *)) \
    X(SSL *, SSL_new, (SSL_CTX *)) \
    X(void, SSL_free, (SSL *)) \
    X(void, SSL_set_bio, (SSL *, BIO *, BIO *)) \
    X(BIO *, SSL_get_rbio, (const SSL *)) \
    X(void, SSL_set_accept_state, (SSL *)) \
    X(void, SSL_set_connect_state, (SSL *)) \
    X(int, SSL_do_handshake, (SSL *)) \
    X(int, SSL_session_reused, (const SSL *)) \
    X(int, SSL_key_update, (SSL *, int)) \
    X(int, SSL_read_ex, (SSL *, void *, size_t, size_t *)) \
    X(int, SSL_write_ex, (SSL *, const void *, size_t, size_t *)) \
    X(BIO_METHOD *, BIO_meth_new, (int, const char *)) \
    X(int, BIO_meth_set_read, (BIO_METHOD *, int (*)(BIO *, char *, int))) \
    X(int, BIO_meth_set_write, (BIO_METHOD *, int (*)(BIO *, const char *, int))) \
    X(int, BIO_meth_set_ctrl, (BIO_METHOD *, long (*)(BIO *, int, long, void *))) \
    X(BIO *, BIO_new, (const BIO_METHOD *)) \
    X(void, BIO_set_data, (BIO *, void *)) \
    X(void *, BIO_get_data, (BIO *)) \
    X(void, BIO_set_init, (BIO *, int)) \
    X(void, BIO_set_flags, (BIO *, int))

#define DECLARE(Result, name, parameters) static Result(*name) parameters;
OPENSSL_FUNCTIONS(DECLARE)

/* RFC 8446, 5.5, allows AES-GCM 2^24.5 records under one key, and OpenSSL does not count them. */
#ifndef RECORDS_PER_KEY
#define RECORDS_PER_KEY (1 << 23)
#endif

static SSL_CTX *context;
static BIO_METHOD *memory_method;

struct Tls {
    SSL *ssl;
    pid_t process;
    unsigned char key[TLS_KEY_BYTES];
    int64_t records; /* that were made under the present key */
    const char *input;
    int64_t input_size;
    int64_t wanted; /* what OpenSSL asked for in its last call, if that ran out of input; or 0 */
    char *output;
    int64_t room; /* 0 outside the calls that write, so the alert of a failed read is dropped */
};

/* ---- A BIO over the caller's memory. OpenSSL's own would copy each byte once more. ---- */

static int read_input(BIO *bio, char *into, int size) {
    Tls *self = BIO_get_data(bio);
    if (!self->input_size) {
        self->wanted = size;
        BIO_set_flags(bio, BIO_FLAGS_READ | BIO_FLAGS_SHOULD_RETRY);
        return -1;
    }
    size = smaller(size, self->input_size);
    memcpy(into, self->input, size);
    self->input += size, self->input_size -= size;
    return size;
}

static int write_output(BIO *bio, const char *data, int size) {
    Tls *self = BIO_get_data(bio);
    if (size > self->room) return -1;
    memcpy(self->output, data, size);
    self->output += size, self->room -= size, self->records++;
    return size;
}

static long control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* ---- Setting up ---- */

static unsigned server_key(SSL *ssl, const char *name, unsigned char *key, unsigned room) {
    (void)name, (void)room; /* which is at least 256 */
    memcpy(key, ((Tls *)BIO_get_data(SSL_get_rbio(ssl)))->key, TLS_KEY_BYTES);
    return TLS_KEY_BYTES;
}

static unsigned client_key(SSL *ssl, const char *hint, char *name, unsigned name_room,
                           unsigned char *key, unsigned room) {
    snprintf(name, name_room, "mpiaio");
    return server_key(ssl, hint, key, room);
}

const char *tls_load(const char *library) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle) return dlerror();
#define FIND(Result, name, parameters) \
    if (!(name = dlsym(handle, #name))) return dlerror();
    OPENSSL_FUNCTIONS(FIND)

    /* A C program's exit handlers may still use links, and open them. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    if (!(context = SSL_CTX_new(TLS_method())) ||
        !SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, NULL) ||
        !SSL_CTX_ctrl(context, SSL_CTRL_SET_MAX_PROTO_VERSION, TLS1_3_VERSION, NULL) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !(memory_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "mpiaio"))) {
        ERR_clear_error();
        return "this OpenSSL does not offer TLS 1.3 with AES-128-GCM";
    }
    SSL_CTX_set_block_padding(context, 0); /* a site's would not fit in TLS_ROOM */
    SSL_CTX_set_num_tickets(context, 0);   /* they would make an idle socket readable */
    SSL_CTX_set_psk_client_callback(context, client_key);
    SSL_CTX_set_psk_server_callback(context, server_key);
    BIO_meth_set_read(memory_method, read_input);
    BIO_meth_set_write(memory_method, write_output);
    BIO_meth_set_ctrl(memory_method, control);
    return NULL;
}

Tls *tls_new(bool is_server, const unsigned char key[TLS_KEY_BYTES]) {
    Tls *self = allocate_record(sizeof(Tls));
    self->process = getpid();
    memcpy(self->key, key, TLS_KEY_BYTES);
    BIO *bio = (self->ssl = SSL_new(context)) ? BIO_new(memory_method) : NULL;
    if (!bio) {
        tls_free(self);
        return NULL;
    }
    BIO_set_data(bio, self);
    BIO_set_init(bio, true);
    SSL_set_bio(self->ssl, bio, bio);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(self->ssl);
    return self;
}

void tls_free(Tls *self) {
    /* At a fork, another thread may have been in the middle of a record, or held OpenSSL's locks.
     */
    if (!self || self->process != getpid()) return;
    SSL_free(self->ssl);
    free(self);
}

/* ---- Records ---- */

void tls_feed(Tls *self, const char *ciphertext, int64_t size) {
    self->input = ciphertext, self->input_size = size;
}

int64_t tls_wanted(const Tls *self) { return self->wanted; }

/* The program's own use of OpenSSL shares this thread's queue of errors. So nothing is left there,
 * and `SSL_get_error`, which reads it, is not asked why a call has failed. */
static int failure(void) {
    ERR_clear_error();
    return -1;
}

int tls_handshake(Tls *self, char out[TLS_LARGEST_FLIGHT], int64_t *out_size) {
    self->wanted = 0, self->output = out, self->room = TLS_LARGEST_FLIGHT;
    bool is_over = SSL_do_handshake(self->ssl) == 1;
    *out_size = self->output - out, self->room = 0;
    /* A server that ignores the key can finish too, with any certificate. That is no resumption. */
    if (is_over) return SSL_session_reused(self->ssl) ? 1 : failure();
    return self->wanted ? 0 : failure();
}

int64_t tls_decrypt(Tls *self, char *into, int64_t size) {
    size_t count;
    self->wanted = 0;
    if (SSL_read_ex(self->ssl, into, size, &count)) return count;
    return self->wanted ? 0 : failure();
}

int64_t tls_encrypt(Tls *self, const char *data, int64_t size, char *out) {
    size_t count;
    if (self->records >= RECORDS_PER_KEY && SSL_key_update(self->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        self->records = 0;
    self->output = out, self->room = TLS_ROOM(size);
    bool has_worked = !size || SSL_write_ex(self->ssl, data, size, &count);
    self->room = 0;
    return has_worked ? self->output - out : failure();
}
