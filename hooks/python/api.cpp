#include "hooks/python/api.hpp"

#include <dlfcn.h>

#include <optional>

namespace opscope::hooks::python {
namespace {

std::optional<Api> load_api() {
  Api found{};
  const auto load = [](auto& member, const char* name) {
    member = reinterpret_cast<std::remove_reference_t<decltype(member)>>(dlsym(RTLD_DEFAULT, name));
    return member != nullptr;
  };
#define OPSCOPE_LOAD(name) load(found.name, #name)
  OPSCOPE_LOAD(PyFunction_SetVectorcall);
  const bool whole = OPSCOPE_LOAD(Py_IsInitialized) && OPSCOPE_LOAD(PyGILState_GetThisThreadState) &&
                     OPSCOPE_LOAD(Py_IncRef) && OPSCOPE_LOAD(Py_DecRef) && OPSCOPE_LOAD(Py_BuildValue) &&
                     OPSCOPE_LOAD(PyErr_Clear) && OPSCOPE_LOAD(PyGC_Disable) && OPSCOPE_LOAD(PyGC_Enable) &&
                     OPSCOPE_LOAD(PyCFunction_NewEx) && OPSCOPE_LOAD(PyObject_Call) &&
                     OPSCOPE_LOAD(PyObject_GetAttrString) && OPSCOPE_LOAD(PyObject_GenericGetDict) &&
                     OPSCOPE_LOAD(PyTuple_GetItem) && OPSCOPE_LOAD(PyDict_GetItemString) && OPSCOPE_LOAD(PyDict_Next) &&
                     OPSCOPE_LOAD(PyLong_AsLong) && OPSCOPE_LOAD(PyUnicode_AsUTF8AndSize) &&
                     OPSCOPE_LOAD(PyType_IsSubtype) && OPSCOPE_LOAD(PyType_GetSlot) && OPSCOPE_LOAD(PyWeakref_NewRef) &&
                     OPSCOPE_LOAD(PyCode_Type) && OPSCOPE_LOAD(PyCell_Type) && OPSCOPE_LOAD(PyFunction_Type) &&
                     OPSCOPE_LOAD(PyGen_Type) && OPSCOPE_LOAD(PyCoro_Type) && OPSCOPE_LOAD(PyAsyncGen_Type);
#undef OPSCOPE_LOAD
  return whole ? std::optional(found) : std::nullopt;
}

}  // namespace

const Api* find_api() noexcept {
  static const std::optional<Api> found = load_api();
  return found ? &*found : nullptr;
}

Object bind(const Method& method, Object bound) {
  if (bound == nullptr) return nullptr;
  Object function = api().PyCFunction_NewEx(&method, bound, nullptr);
  api().Py_DecRef(bound);
  return function;
}

}  // namespace opscope::hooks::python
