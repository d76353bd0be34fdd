/* Put, get and an atomic: a child process works on its parent's memory.
 * Build with: cc one_sided.c $(pkg-config --cflags --libs weft) */
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

enum { kFinished = 0 };
#define PATIENCE_NS 10000000000

/* The memory that the parent offers. */
struct Board {
  uint64_t visits;
  char question[32];
  char answer[32];
};

/* What a peer needs to reach it. Weft ignores the bytes after an address or a key, so no lengths travel. */
struct Invitation {
  char address[WEFT_ADDRESS_MAX];
  char key[WEFT_PACKED_KEY_MAX];
  uint64_t board;
};

static void check(weft_status_t status) {
  if (status >= WEFT_OK) return;
  fprintf(stderr, "one_sided: %s: %s\n", weft_status_string(status), weft_last_error());
  exit(1);
}

/* Repeats an operation for as long as it meets back-pressure, waiting for a change between tries. */
#define RETRY(worker, operation)                                \
  do {                                                          \
    weft_status_t status;                                       \
    while ((status = (operation)) == WEFT_NO_RESOURCE) {        \
      check(weft_worker_wait(worker, NULL, NULL, PATIENCE_NS)); \
    }                                                           \
    check(status);                                              \
  } while (0)

static void on_finished(void* finished, const weft_message_t* message) {
  (void)message;
  *(int*)finished = 1;
}

static int is_set(void* flag) { return *(int*)flag; }

static void host(weft_context_t* context, weft_worker_t* worker, int to_child) {
  weft_memory_t* memory = NULL;
  weft_memory_attr_t attr = {.size = sizeof attr};
  check(weft_memory_allocate(context, sizeof(struct Board), NULL, &memory));
  check(weft_memory_query(memory, &attr));
  struct Board* board = attr.address;
  *board = (struct Board){.visits = 41, .question = "who is there?"};

  struct Invitation invitation = {.board = (uintptr_t)board};
  size_t address_length = sizeof invitation.address;
  size_t key_length = sizeof invitation.key;
  check(weft_worker_address(worker, invitation.address, &address_length));
  check(weft_memory_pack_key(memory, invitation.key, &key_length));

  /* Waiting also serves the operations that a path has to emulate. */
  int finished = 0;
  check(weft_worker_set_handler(worker, kFinished, on_finished, &finished));
  if (write(to_child, &invitation, sizeof invitation) < 0) perror("one_sided: write");
  check(weft_worker_wait(worker, is_set, &finished, PATIENCE_NS));
  printf("the parent finds \"%s\" and %" PRIu64 " visits\n", board->answer, board->visits);
  check(weft_memory_release(memory));
}

static void visit(weft_worker_t* worker, int from_parent) {
  struct Invitation invitation = {0};
  weft_endpoint_t* endpoint = NULL;
  weft_rkey_t* rkey = NULL;
  if (read(from_parent, &invitation, sizeof invitation) < 0) perror("one_sided: read");
  check(weft_connect(worker, invitation.address, sizeof invitation.address, NULL, &endpoint));
  check(weft_rkey_unpack(endpoint, invitation.key, sizeof invitation.key, &rkey));

  const uint64_t visits_at = invitation.board + offsetof(struct Board, visits);
  const uint64_t question_at = invitation.board + offsetof(struct Board, question);
  const uint64_t answer_at = invitation.board + offsetof(struct Board, answer);
  const weft_atomic_t add_one = {.op = WEFT_ATOMIC_ADD, .width = sizeof(uint64_t), .operand = 1};
  struct Board mine = {.answer = "your child"};

  /* None of the three has a completion of its own: one flush covers them all. */
  RETRY(worker, weft_get_short(endpoint, mine.question, sizeof mine.question, question_at, rkey, 0, NULL));
  RETRY(worker, weft_put_short(endpoint, mine.answer, sizeof mine.answer, answer_at, rkey, 0));
  RETRY(worker, weft_atomic_fetch(endpoint, &add_one, &mine.visits, visits_at, rkey, 0, NULL));
  check(weft_endpoint_flush(endpoint, WEFT_WAIT, NULL));
  printf("the child reads \"%s\" after %" PRIu64 " visits\n", mine.question, mine.visits);
  fflush(stdout);

  RETRY(worker, weft_am_short(endpoint, kFinished, NULL, 0, 0));
  check(weft_rkey_release(rkey));
}

int main(void) {
  int ends[2];
  const pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0) {
    perror("one_sided: cannot start the child");
    return 1;
  }
  close(ends[child == 0 ? 1 : 0]);

  weft_context_t* context = NULL;
  weft_worker_t* worker = NULL;
  int child_status = 0;
  check(weft_context_create(NULL, &context));
  check(weft_worker_create(context, NULL, &worker));
  if (child == 0) {
    visit(worker, ends[0]);
  } else {
    host(context, worker, ends[1]);
    waitpid(child, &child_status, 0);
  }
  check(weft_worker_destroy(worker));
  check(weft_context_destroy(context));
  return child_status == 0 ? 0 : 1;
}
