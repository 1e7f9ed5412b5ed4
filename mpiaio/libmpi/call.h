/* How libmpi hands a call to the extension module. Neither links to the other. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct CompiledCall CompiledCall;

/* Gives an error code, or INTERPRETER_HAS_ENDED. */
typedef int (*CallHandler)(const CompiledCall *);

enum { INTERPRETER_HAS_ENDED = -1 };

typedef struct EntryPoint {
    const char *name;
    int arity;
    CallHandler handler; /* NULL until the first call */
    void *function;      /* the generated Python function, once that has been needed */
} EntryPoint;

struct CompiledCall {
    EntryPoint *entry;
    const int64_t *words; /* the arguments: integers with their signs extended, and addresses */
    const void *site;     /* the address in the program to which the call returns */
};

/* What `mpiaio.libmpi.attaching.attach` gives the address of. */
typedef CallHandler (*HandlerFinder)(const char *name);
