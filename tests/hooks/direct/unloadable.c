/* A library that calls one operator, and that the loader can unload, which it does not do with most C++ libraries. */
void negate_in_place(void* tensor) __asm__("_ZN2at4_ops4neg_4callERNS_6TensorE");

int run_operator(void* implementation) {
  negate_in_place((void*)&implementation);
  return VERSION;
}
