/* Preloaded, it has libfabric run out of memory when Weft asks for an fi_info: a blank one, or with REFUSE_COPY a copy.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void* fi_dupinfo(const void* info) {
  Dl_info caller;
  const int is_weft = dladdr(__builtin_return_address(0), &caller) != 0 && strstr(caller.dli_fname, "weft_ofi") != NULL;
  if (is_weft && (info != NULL) == (getenv("REFUSE_COPY") != NULL)) return NULL;
  void* (*real)(const void*) = NULL;
  *(void**)&real = dlsym(dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD), "fi_dupinfo");
  return real(info);
}
