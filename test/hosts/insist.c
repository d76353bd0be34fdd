/* With no argument, writes its address, and then a line on standard error for each message. With some, reads an
 * address, and sends a message on a new endpoint for each: one that insists on that device, or "any". It never ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

static void check(weft_status_t status) {
  if (status >= WEFT_OK) return;
  fprintf(stderr, "insist: %s\n", weft_last_error());
  _exit(1);
}

static void on_message(void* arg, const weft_message_t* message) {
  (void)arg;
  (void)message;
  fputs("message\n", stderr);
}

static weft_interface_t* interface_on(weft_worker_t* worker, const char* device) {
  if (strcmp(device, "any") == 0) return NULL;
  for (size_t index = 0;; ++index) {
    weft_interface_t* iface = NULL;
    weft_interface_attr_t attr = {.size = sizeof attr};
    check(weft_worker_interface(worker, index, &iface));
    check(weft_interface_query(iface, &attr));
    if (strcmp(attr.device, device) == 0) return iface;
  }
}

static int has_sent(void* endpoint) { return weft_am_short(endpoint, 0, "", 0, 0) != WEFT_NO_RESOURCE; }

int main(int count, char** devices) {
  weft_context_t* context = NULL;
  weft_worker_t* worker = NULL;
  char address[WEFT_ADDRESS_MAX];
  size_t length = sizeof address;
  check(weft_context_create(NULL, &context));
  check(weft_worker_create(context, NULL, &worker));
  check(weft_worker_set_handler(worker, 0, on_message, NULL));
  if (count == 1) {
    check(weft_worker_address(worker, address, &length));
    fwrite(address, 1, length, stdout);
    fclose(stdout);
  } else {
    length = fread(address, 1, length, stdin);
  }
  for (int index = 1; index < count; ++index) {
    const weft_endpoint_params_t params = {.size = sizeof params, .iface = interface_on(worker, devices[index])};
    weft_endpoint_t* endpoint = NULL;
    check(weft_connect(worker, address, length, &params, &endpoint));
    check(weft_worker_wait(worker, has_sent, endpoint, WEFT_FOREVER));
  }
  for (;;) check(weft_worker_wait(worker, NULL, NULL, WEFT_FOREVER));
}
