/* A base class that has the buffer protocol and always refuses it, as the arrays of CuPy and JAX do
 * on a GPU. Before Python 3.12, only C can define one. It raises the object's `refusal`. */
#include <Python.h>

static int refuse(PyObject *self, Py_buffer *view, int flags) {
    PyObject *refusal = PyObject_GetAttrString(self, "refusal");
    if (refusal) PyErr_SetString(refusal, "the array is not on the CPU");
    Py_XDECREF(refusal);
    return -1;
}

PyObject *make_class(void) {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, refuse}, {0}};
    static PyType_Spec spec = {"tests.NoBuffer", 0, 0, Py_TPFLAGS_BASETYPE, slots};
    return PyType_FromSpec(&spec);
}
