/* Sends a message between two workers, then prints which devices they chose and where their memory lies. */
#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

static void check(weft_status_t status) {
  if (status >= WEFT_OK) return;
  fprintf(stderr, "probe: %s\n", weft_last_error());
  _Exit(1);
}

static void on_message(void* arrived, const weft_message_t* message) { *(size_t*)arrived = message->length; }

static void print_interface(const char* role, weft_interface_t* iface) {
  weft_interface_attr_t attr = {.size = sizeof attr};
  check(weft_interface_query(iface, &attr));
  printf("%s %s/%s\n", role, attr.transport, attr.device);
}

static void print_file(const char* path) {
  FILE* file = fopen(path, "r");
  if (file == NULL) return;
  for (char line[1024]; fgets(line, sizeof line, file) != NULL;) fputs(line, stdout);
  fclose(file);
}

int main(void) {
  weft_context_t* context = NULL;
  weft_worker_t* sender = NULL;
  weft_worker_t* receiver = NULL;
  weft_endpoint_t* endpoint = NULL;
  char address[WEFT_ADDRESS_MAX];
  size_t length = sizeof address;
  size_t arrived = 0;

  check(weft_context_create(NULL, &context));
  check(weft_worker_create(context, NULL, &sender));
  check(weft_worker_create(context, NULL, &receiver));
  check(weft_worker_set_handler(receiver, 0, on_message, &arrived));
  check(weft_worker_address(receiver, address, &length));
  check(weft_connect(sender, address, length, NULL, &endpoint));
  for (weft_status_t status = WEFT_NO_RESOURCE; arrived == 0;) {
    if (status == WEFT_NO_RESOURCE) status = weft_am_short(endpoint, 0, "probe", 5, 0);
    if (status != WEFT_NO_RESOURCE) check(status);
    weft_worker_progress(sender);
    weft_worker_progress(receiver);
  }

  weft_interface_t* iface = NULL;
  for (size_t index = 0; weft_worker_interface(sender, index, &iface) == WEFT_OK; ++index) {
    print_interface("interface", iface);
  }
  weft_endpoint_attr_t attr = {.size = sizeof attr};
  check(weft_endpoint_query(endpoint, &attr));
  print_interface("endpoint", attr.iface);
  print_file("/proc/self/numa_maps");

  check(weft_endpoint_close(endpoint, 0, NULL));
  check(weft_worker_destroy(sender));
  check(weft_worker_destroy(receiver));
  check(weft_context_destroy(context));
  return 0;
}
