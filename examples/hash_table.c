/* A small runtime: a hash table that four processes share, on put, get and atomics alone. No owner runs any code for
 * another's insert or look-up. Build with: cc -pthread hash_table.c $(pkg-config --cflags --libs weft) */
#define _DEFAULT_SOURCE
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

enum { kRanks = 4, kSlotsPerRank = 256, kKeys = 700, kValueSize = 48, kArrived = 0 };

/* A slot is claimed by swapping its key in. Its value counts once `is_ready` is set, and then never changes. */
struct Slot {
  uint64_t key;
  uint64_t is_ready;
  char value[kValueSize];
};

/* What each rank publishes. A real runtime would use its launcher for that. */
struct Directory {
  pthread_barrier_t complete;
  char addresses[kRanks][WEFT_ADDRESS_MAX];
  char keys[kRanks][WEFT_PACKED_KEY_MAX];
};

struct Shard {
  weft_endpoint_t* endpoint;
  weft_rkey_t* rkey;
};

struct Table {
  weft_context_t* context;
  weft_worker_t* worker;
  struct Shard shards[kRanks];
  unsigned arrivals;
  unsigned awaited;
};

static void check(weft_status_t status) {
  if (status >= WEFT_OK) return;
  fprintf(stderr, "hash_table: %s\n", weft_last_error());
  exit(1);
}

/* Repeats an operation for as long as it meets back-pressure, waiting for a change between tries. */
#define RETRY(table, operation)                                           \
  do {                                                                    \
    weft_status_t status;                                                 \
    while ((status = (operation)) == WEFT_NO_RESOURCE) {                  \
      check(weft_worker_wait((table)->worker, NULL, NULL, WEFT_FOREVER)); \
    }                                                                     \
    check(status);                                                        \
  } while (0)

/* ---- Joining and leaving */

static void on_arrived(void* table, const weft_message_t* message) {
  (void)message;
  ++((struct Table*)table)->arrivals;
}

static int have_all_arrived(void* table) { return ((struct Table*)table)->arrivals >= ((struct Table*)table)->awaited; }

/* Waiting also serves the operations that a path has to emulate. */
static void barrier(struct Table* table) {
  check(weft_worker_flush(table->worker, WEFT_WAIT, NULL));
  for (int rank = 0; rank < kRanks; ++rank) {
    RETRY(table, weft_am_short(table->shards[rank].endpoint, kArrived, NULL, 0, 0));
  }
  table->awaited += kRanks;
  check(weft_worker_wait(table->worker, have_all_arrived, table, WEFT_FOREVER));
}

static void join(struct Table* table, struct Directory* directory, int own) {
  const weft_memory_params_t by_offset = {.size = sizeof by_offset, .flags = WEFT_MEMORY_ZERO_BASED};
  weft_memory_t* slots = NULL;
  size_t address_length = WEFT_ADDRESS_MAX;
  size_t key_length = WEFT_PACKED_KEY_MAX;
  check(weft_context_create(NULL, &table->context));
  check(weft_worker_create(table->context, NULL, &table->worker));
  check(weft_worker_set_handler(table->worker, kArrived, on_arrived, table));
  check(weft_memory_allocate(table->context, kSlotsPerRank * sizeof(struct Slot), &by_offset, &slots));
  check(weft_worker_address(table->worker, directory->addresses[own], &address_length));
  check(weft_memory_pack_key(slots, directory->keys[own], &key_length));
  pthread_barrier_wait(&directory->complete);

  for (int rank = 0; rank < kRanks; ++rank) {
    struct Shard* shard = &table->shards[rank];
    check(weft_connect(table->worker, directory->addresses[rank], WEFT_ADDRESS_MAX, NULL, &shard->endpoint));
    check(weft_rkey_unpack(shard->endpoint, directory->keys[rank], WEFT_PACKED_KEY_MAX, &shard->rkey));
  }
}

/* The worker takes its endpoints and keys with it, and the context its memory. */
static void leave(struct Table* table) {
  barrier(table);
  check(weft_worker_destroy(table->worker));
  check(weft_context_destroy(table->context));
}

/* ---- The table */

/* The shard and the offset of the slot at which a key's search stands after so many steps. */
static const struct Shard* locate(const struct Table* table, uint64_t key, unsigned step, uint64_t* offset) {
  const uint64_t slot = ((key * 0x9e3779b97f4a7c15U >> 32) + step) % ((uint64_t)kRanks * kSlotsPerRank);
  *offset = slot % kSlotsPerRank * sizeof(struct Slot);
  return &table->shards[slot / kSlotsPerRank];
}

/* Zero if the key is there already, or the table is full. A key is never zero. */
static int insert(struct Table* table, uint64_t key, const char value[kValueSize]) {
  const weft_atomic_t claim = {.op = WEFT_ATOMIC_COMPARE_SWAP, .width = 8, .operand = key, .compare = 0};
  const weft_atomic_t publish = {.op = WEFT_ATOMIC_SWAP, .width = 8, .operand = 1};
  for (unsigned step = 0; step < kRanks * kSlotsPerRank; ++step) {
    uint64_t at = 0;
    uint64_t holder = 0;
    const struct Shard* shard = locate(table, key, step, &at);
    RETRY(table, weft_atomic_fetch(shard->endpoint, &claim, &holder, at, shard->rkey, 0, NULL));
    check(weft_endpoint_flush(shard->endpoint, WEFT_WAIT, NULL));
    if (holder == key) return 0;
    if (holder != 0) continue;

    RETRY(table, weft_put_short(shard->endpoint, value, kValueSize, at + offsetof(struct Slot, value), shard->rkey, 0));
    check(weft_endpoint_fence(shard->endpoint, 0));
    RETRY(table, weft_atomic_post(shard->endpoint, &publish, at + offsetof(struct Slot, is_ready), shard->rkey, 0));
    return 1;
  }
  return 0;
}

/* Zero if the key has no value yet. The fence keeps the value from being read before its flag. */
static int find(struct Table* table, uint64_t key, struct Slot* slot) {
  const size_t head = offsetof(struct Slot, value);
  for (unsigned step = 0; step < kRanks * kSlotsPerRank; ++step) {
    uint64_t at = 0;
    const struct Shard* shard = locate(table, key, step, &at);
    RETRY(table, weft_get_short(shard->endpoint, slot, head, at, shard->rkey, 0, NULL));
    check(weft_endpoint_fence(shard->endpoint, 0));
    RETRY(table, weft_get_short(shard->endpoint, slot->value, kValueSize, at + head, shard->rkey, 0, NULL));
    check(weft_endpoint_flush(shard->endpoint, WEFT_WAIT, NULL));
    if (slot->key == key || slot->key == 0) return slot->is_ready != 0 && slot->key == key;
  }
  return 0;
}

/* ---- A program that uses it */

static void describe(uint64_t key, char value[kValueSize]) {
  memset(value, 0, kValueSize);
  snprintf(value, kValueSize, "%" PRIu64 " squared is %" PRIu64, key, key * key);
}

/* All ranks race to insert the same keys. Then each looks for them all, and for as many that are absent. */
static int run_rank(struct Directory* directory, int own) {
  struct Table table = {0};
  struct Slot slot = {0};
  char value[kValueSize];
  int found = 0;
  int wrong = 0;
  join(&table, directory, own);
  for (uint64_t key = 1; key <= kKeys; ++key) {
    describe(key, value);
    insert(&table, key, value);
  }
  barrier(&table);
  for (uint64_t key = 1; key <= 2 * (uint64_t)kKeys; ++key) {
    if (!find(&table, key, &slot)) continue;
    describe(key, value);
    ++found;
    wrong += memcmp(slot.value, value, kValueSize) != 0;
  }
  leave(&table);
  printf("a rank found %d keys, %d with a wrong value\n", found, wrong);
  return found == kKeys && wrong == 0 ? 0 : 1;
}

int main(void) {
  struct Directory* directory =
      mmap(NULL, sizeof *directory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (directory == MAP_FAILED) return 1;
  pthread_barrierattr_t between_processes;
  pthread_barrierattr_init(&between_processes);
  pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&directory->complete, &between_processes, kRanks);

  pid_t ranks[kRanks];
  int status = 0;
  for (int rank = 0; rank < kRanks; ++rank) {
    ranks[rank] = fork();
    if (ranks[rank] == 0) return run_rank(directory, rank);
    if (ranks[rank] < 0) status = 1;
  }
  /* As a launcher would, end them all once one has failed. */
  for (pid_t ended = 0; status == 0 && (ended = wait(&status)) > 0;) {
    for (int rank = 0; rank < kRanks; ++rank) ranks[rank] = ranks[rank] == ended ? 0 : ranks[rank];
  }
  for (int rank = 0; rank < kRanks; ++rank) {
    if (ranks[rank] > 0) kill(ranks[rank], SIGKILL);
  }
  return status == 0 ? 0 : 1;
}
