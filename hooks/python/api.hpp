// The parts of CPython's C API that opscope uses. They are looked up at run time in the process's own Python, so one
// build works with every version and needs no Python headers. Unless marked otherwise, each function is in the stable
// ABI and needs the GIL.
//
// Python ends a daemon thread by unwinding its stack. So a function of ours that may run Python code must not be
// noexcept, and must hold no object with a destructor while that code runs.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace opscope::hooks::python {

struct Opaque;
using Object = Opaque*;

// A PyMethodDef.
struct Method {
  const char* name;
  Object (*call)(Object bound, Object arguments, Object keywords);
  int flags = 3;  // METH_VARARGS | METH_KEYWORDS
  const char* text = nullptr;
};

struct Api {
  int (*Py_IsInitialized)();                  // Needs no GIL.
  Object (*PyGILState_GetThisThreadState)();  // Needs no GIL.
  void (*Py_IncRef)(Object);
  void (*Py_DecRef)(Object);
  Object (*Py_BuildValue)(const char*, ...);
  void (*PyErr_Clear)();
  int (*PyGC_Disable)();
  int (*PyGC_Enable)();
  Object (*PyCFunction_NewEx)(const Method*, Object, Object);
  Object (*PyObject_Call)(Object, Object, Object);
  Object (*PyObject_GetAttrString)(Object, const char*);
  Object (*PyObject_GenericGetDict)(Object, void*);
  Object (*PyTuple_GetItem)(Object, ssize_t);
  Object (*PyDict_GetItemString)(Object, const char*);
  int (*PyDict_Next)(Object, ssize_t*, Object*, Object*);
  long (*PyLong_AsLong)(Object);
  const char* (*PyUnicode_AsUTF8AndSize)(Object, ssize_t*);
  int (*PyType_IsSubtype)(Object, Object);
  void* (*PyType_GetSlot)(Object, int);
  Object (*PyWeakref_NewRef)(Object, Object);

  // Not in the stable ABI.
  Object PyCode_Type;
  Object PyCell_Type;
  Object PyFunction_Type;
  Object PyGen_Type;
  Object PyCoro_Type;
  Object PyAsyncGen_Type;
  void (*PyFunction_SetVectorcall)(Object, void*);  // Null before 3.12.
};

// Returns null if the process has no Python, or its Python lacks one of these functions. Any thread may call it.
const Api* find_api() noexcept;
// For code that Python has called, where the API is sure to exist.
inline const Api& api() noexcept { return *find_api(); }

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// NOLINTBEGIN(performance-no-int-to-ptr): the interpreter's structures are known by their offsets.
template <typename T>
T& field_at(uintptr_t address) {
  return *reinterpret_cast<T*>(address);
}
inline Object object_at(uintptr_t address) { return reinterpret_cast<Object>(address); }
// NOLINTEND(performance-no-int-to-ptr)

// Offsets that all versions with a GIL share. hooks/python/frames.hpp checks them.
inline constexpr uintptr_t kObjectType = 8;
inline constexpr uintptr_t kTypeName = 24;

inline Object type_of(Object object) { return field_at<Object>(address_of(object) + kObjectType); }
inline const char* class_name_of(Object object) {
  return field_at<const char*>(address_of(type_of(object)) + kTypeName);
}

// Returns a Python function that calls `method` with `bound` as its first parameter. Steals the reference to `bound`.
// Returns null if `bound` is null.
Object bind(const Method& method, Object bound);

}  // namespace opscope::hooks::python
