/* Joining the process's Python, or starting one that leaves the program's state alone.
 *
 * The build defines PYTHON_NAME ("python3.11"), and BUILD_PYTHON, the interpreter that ran it. */
#include <Python.h>
#include <dlfcn.h>
#include <fenv.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>

#include "runtime.h"

#define LIBPYTHON "lib" PYTHON_NAME ".so.1.0"

/* One of Python's functions, found at run time. */
#define PY(name) ((__typeof__(&name))dlsym(RTLD_DEFAULT, #name))

static pid_t starter;

bool started_python(void) { return starter == getpid(); }

/* The directory that holds the package: this file is mpiaio/libmpi/built/lib/libmpi.so.12. */
static void find_package_root(char root[PATH_MAX]) {
    Dl_info own;
    if (!dladdr(&starter, &own) || !realpath(own.dli_fname, root)) refuse("cannot find libmpi");
    for (int level = 0; level < 5; level++) dirname(root);
}

/* The launcher names it. Otherwise the root is PREFIX/lib/python3.X/site-packages, unless the
 * package is used from its source tree. */
static void find_interpreter(const char *root, char *path, size_t size) {
    const char *named = getenv("MPIAIO_PYTHON");
    if (named && *named) {
        snprintf(path, size, "%s", named);
        if (access(path, X_OK)) refuse("MPIAIO_PYTHON is %s, which cannot be run", path);
        return;
    }
    char prefix[PATH_MAX];
    strcpy(prefix, root);
    snprintf(path, size, "%s/bin/" PYTHON_NAME, dirname(dirname(dirname(prefix))));
    if (!strstr(strrchr(root, '/'), "-packages") || access(path, X_OK))
        snprintf(path, size, "%s", BUILD_PYTHON);
    if (access(path, X_OK)) refuse("cannot find the Python that has mpiaio: set MPIAIO_PYTHON");
}

/* Extension modules do not link to libpython, so its symbols must be global. */
static void load_libpython(const char *interpreter) {
    char real[PATH_MAX], path[2 * PATH_MAX];
    const char *prefix = realpath(interpreter, real) ? dirname(dirname(real)) : "";
    snprintf(path, sizeof path, "%s/lib/" LIBPYTHON, prefix);
    if (!dlopen(access(path, F_OK) ? LIBPYTHON : path, RTLD_NOW | RTLD_GLOBAL))
        refuse("a compiled program needs Python's shared library, which %s lacks (%s). On Debian "
               "and Ubuntu, install the package lib" PYTHON_NAME,
               interpreter, dlerror());
}

static void check(PyStatus status) {
    if (PY(PyStatus_Exception)(status)) refuse("cannot start Python: %s", status.err_msg);
}

/* An isolated configuration ignores PYTHONHOME, and leaves the locale, the C streams and the
 * signals alone. PYTHONPATH comes last, where it can hide nothing. */
static void initialize(const char *interpreter, char *root) {
    PyPreConfig early;
    PY(PyPreConfig_InitIsolatedConfig)(&early);
    early.utf8_mode = 1;
    check(PY(Py_PreInitialize)(&early));
    PyConfig config;
    PY(PyConfig_InitIsolatedConfig)(&config);
    config.buffered_stdio = 0;
    check(PY(PyConfig_SetBytesString)(&config, &config.executable, interpreter));
    check(PY(PyConfig_SetBytesArgv)(&config, 1, &root));
    check(PY(Py_InitializeFromConfig)(&config));
    PY(PyConfig_Clear)(&config);
    PY(PyRun_SimpleStringFlags)(
        "import _signal, os, sys\n"
        "sys.path += sys.argv[0], *filter(None, os.environ.get('PYTHONPATH', '').split(':'))\n"
        /* Importing that module takes SIGINT, whatever the configuration says. */
        "if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:\n"
        "    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)\n",
        NULL);
    PY(PyEval_SaveThread)();
}

static void check_version(void) {
    const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
    if (!version || *version >> 16 != PY_VERSION_HEX >> 16)
        refuse("this program has Python %.4s in it, but its libmpi is from mpiaio for " PYTHON_NAME,
               PY(Py_GetVersion)());
}

static void start(void) {
    char root[PATH_MAX], interpreter[2 * PATH_MAX];
    find_package_root(root);
    find_interpreter(root, interpreter, sizeof interpreter);
    if (!PY(Py_IsInitialized)) load_libpython(interpreter);
    check_version();
    sigset_t interrupt, before;
    sigemptyset(&interrupt), sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, &before);
    initialize(interpreter, root);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    starter = getpid();
}

static bool has_ended(void) {
    int (*is_finalizing)(void) =
        dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    return is_finalizing && is_finalizing();
}

static HandlerFinder import_runtime(bool may_start) {
    if (!may_start && !PY(PyDict_GetItemString)(PY(PyImport_GetModuleDict)(), "mpiaio.MPI"))
        return NULL;
    PyObject *module = PY(PyImport_ImportModule)("mpiaio.libmpi.attaching");
    PyObject *address =
        module ? PY(PyObject_CallMethod)(module, "attach", "i", started_python()) : NULL;
    if (!address) {
        PY(PyErr_Print)();
        refuse("libmpi cannot load mpiaio in this process's Python");
    }
    HandlerFinder finder = PY(PyLong_AsVoidPtr)(address);
    PY(Py_DecRef)(address), PY(Py_DecRef)(module);
    return finder;
}

HandlerFinder attach_to_python(bool may_start) {
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER; /* no holder waits for the GIL */
    fenv_t programs;
    feholdexcept(&programs); /* a program that traps floating-point exceptions means its own */
    pthread_mutex_lock(&starting);
    bool runs = PY(Py_IsInitialized) && PY(Py_IsInitialized)();
    if (!runs && may_start && !has_ended()) start(), runs = true;
    pthread_mutex_unlock(&starting);
    HandlerFinder finder = NULL;
    if (runs) {
        PyGILState_STATE state = PY(PyGILState_Ensure)();
        finder = import_runtime(may_start);
        PY(PyGILState_Release)(state);
    }
    fesetenv(&programs);
    return finder;
}
