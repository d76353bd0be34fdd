/* A first message: a child process greets its parent. Build with: cc hello.c $(pkg-config --cflags --libs weft) */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

enum { kGreeting = 0 };

static void check(weft_status_t status) {
  if (status >= WEFT_OK) return;
  fprintf(stderr, "hello: %s: %s\n", weft_status_string(status), weft_last_error());
  exit(1);
}

static void on_greeting(void* greeted, const weft_message_t* message) {
  printf("%.*s\n", (int)message->length, (const char*)message->data);
  *(int*)greeted = 1;
}

static int is_set(void* flag) { return *(int*)flag; }

/* Weft leaves it to the program to carry addresses. A pipe does here; an MPI has its launcher. */
static void receive_greeting(weft_worker_t* worker, int to_child) {
  char address[WEFT_ADDRESS_MAX];
  size_t length = sizeof address;
  int greeted = 0;
  check(weft_worker_set_handler(worker, kGreeting, on_greeting, &greeted));
  check(weft_worker_address(worker, address, &length));
  if (write(to_child, address, length) < 0) perror("hello: write");
  check(weft_worker_wait(worker, is_set, &greeted, 10000000000));
}

static void send_greeting(weft_worker_t* worker, int from_parent) {
  static const char text[] = "hello over Weft";
  char address[WEFT_ADDRESS_MAX];
  const ssize_t length = read(from_parent, address, sizeof address);
  weft_endpoint_t* endpoint = NULL;
  weft_status_t status = WEFT_OK;
  check(weft_connect(worker, address, length < 0 ? 0 : (size_t)length, NULL, &endpoint));
  while ((status = weft_am_short(endpoint, kGreeting, text, sizeof text - 1, 0)) == WEFT_NO_RESOURCE) {
    check(weft_worker_wait(worker, NULL, NULL, WEFT_FOREVER));
  }
  check(status);
}

int main(void) {
  int ends[2];
  const pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0) {
    perror("hello: cannot start the child");
    return 1;
  }
  close(ends[child == 0 ? 1 : 0]);

  weft_context_t* context = NULL;
  weft_worker_t* worker = NULL;
  check(weft_context_create(NULL, &context));
  check(weft_worker_create(context, NULL, &worker));
  if (child == 0) {
    send_greeting(worker, ends[0]);
  } else {
    receive_greeting(worker, ends[1]);
    waitpid(child, NULL, 0);
  }
  check(weft_worker_destroy(worker));
  check(weft_context_destroy(context));
  return 0;
}
