/* Prints the signals that the process catches and its variables, before Weft starts, while it is in use and after it
 * has gone; and, while it is in use, the signals that each other thread blocks and whether libfabric is loaded. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

static void print_field(const char* path, const char* name) {
  FILE* file = fopen(path, "r");
  if (file == NULL) return;
  for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
    if (strncmp(line, name, strlen(name)) == 0) fputs(line, stdout);
  }
  fclose(file);
}

static void print_state(void) {
  print_field("/proc/self/status", "SigCgt");
  for (char** variable = environ; *variable != NULL; ++variable) {
    if (strncmp(*variable, "FI_", 3) == 0) printf("variable %s\n", *variable);
  }
}

int main(void) {
  weft_context_t* context = NULL;
  weft_worker_t* worker = NULL;
  print_state();
  if (weft_context_create(NULL, &context) != WEFT_OK || weft_worker_create(context, NULL, &worker) != WEFT_OK) {
    fprintf(stderr, "%s\n", weft_last_error());
    return 1;
  }
  print_state();

  glob_t threads;
  if (glob("/proc/self/task/*/status", GLOB_NOSORT, NULL, &threads) != 0) return 1;
  for (size_t index = 0; index < threads.gl_pathc; ++index) print_field(threads.gl_pathv[index], "SigBlk");
  globfree(&threads);
  printf("libfabric is %s\n", dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL ? "loaded" : "not loaded");

  weft_interface_t* iface = NULL;
  for (size_t index = 0; weft_worker_interface(worker, index, &iface) == WEFT_OK; ++index) {
    weft_interface_attr_t attr = {.size = sizeof attr};
    weft_interface_query(iface, &attr);
    printf("interface %s/%s\n", attr.transport, attr.device);
  }
  weft_worker_destroy(worker);
  weft_context_destroy(context);
  print_state();
  return 0;
}
