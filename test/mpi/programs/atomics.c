/* All ranks accumulate into rank 0's words at once, on the kind of window that the argument names. */
#include <stddef.h>

#include "window.h"

enum { kRounds = 50, kLong = 3000 };

typedef struct {
  int64_t sum, tickets, compared, swapped, bits_or, bits_and, bits_xor, minimum;
  uint64_t maximum;
  double real;
  int32_t sum32, untouched, tickets32, compared32;
  int32_t array[kLong];
} Words;

static Window window;

#define AT(field) at(&window, 0, offsetof(Words, field))

static void accumulate(const void* operand, int count, MPI_Datatype type, MPI_Aint where, MPI_Op op) {
  MPI_Accumulate(operand, count, type, 0, where, count, type, op, window.handle);
  MPI_Win_flush(0, window.handle);
}

static void fetch(const void* operand, void* result, MPI_Datatype type, MPI_Aint where, MPI_Op op) {
  MPI_Fetch_and_op(operand, result, type, 0, where, op, window.handle);
  MPI_Win_flush(0, window.handle);
}

#define INCREMENT_BY_COMPARE_AND_SWAP(Word, type, field)                           \
  for (Word seen = 0, guess = -1; seen != guess;) {                                \
    guess = seen;                                                                  \
    const Word next = guess + 1;                                                   \
    MPI_Compare_and_swap(&next, &guess, &seen, type, 0, AT(field), window.handle); \
    MPI_Win_flush(0, window.handle);                                               \
  }

static int64_t total_of(int64_t mine) {
  int64_t total = 0;
  MPI_Allreduce(&mine, &total, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  return total;
}

/* Fetched values prove more than the final one: each must have gone to exactly one rank. */
static void fetch_from_shared_words(const Words* words) {
  int64_t tickets = 0, tickets32 = 0, swapped_out = 0;
  for (int round = 0; round < kRounds; ++round) {
    int64_t old = 0;
    int32_t old32 = 0;
    fetch(&(int64_t){1}, &old, MPI_INT64_T, AT(tickets), MPI_SUM);
    tickets += old;
    fetch(&(int32_t){1}, &old32, MPI_INT32_T, AT(tickets32), MPI_SUM);
    tickets32 += old32;
    fetch(&(int64_t){round * ranks + rank}, &old, MPI_INT64_T, AT(swapped), MPI_REPLACE);
    swapped_out += old;
    INCREMENT_BY_COMPARE_AND_SWAP(int64_t, MPI_INT64_T, compared)
    INCREMENT_BY_COMPARE_AND_SWAP(int32_t, MPI_INT32_T, compared32)
  }
  settle(&window);

  const int64_t count = kRounds * ranks, sum_of_all = count * (count - 1) / 2;
  CHECK_EQUAL(total_of(tickets), sum_of_all);
  CHECK_EQUAL(total_of(tickets32), sum_of_all);
  CHECK_EQUAL(total_of(swapped_out + words->swapped), sum_of_all); /* The word is zero at the other ranks. */
  int64_t last = 0;
  fetch(NULL, &last, MPI_INT64_T, AT(tickets), MPI_NO_OP);
  CHECK_EQUAL(last, count);
  if (rank != 0) return;
  CHECK_EQUAL(words->compared, count);
  CHECK_EQUAL(words->compared32, count);
}

static void accumulate_into_shared_words(const Words* words) {
  static int32_t ramp[kLong];
  for (int i = 0; i < kLong; ++i) ramp[i] = i;
  const int64_t high_bit = INT64_C(1) << (32 + rank), large = (INT64_C(1) << 33) + 1;
  for (int round = 0; round < kRounds; ++round) {
    accumulate(&large, 1, MPI_INT64_T, AT(sum), MPI_SUM);
    accumulate(&(int32_t){-1}, 1, MPI_INT32_T, AT(sum32), MPI_SUM);
    accumulate(&(double){0.5}, 1, MPI_DOUBLE, AT(real), MPI_SUM);
    accumulate(ramp, kLong, MPI_INT32_T, AT(array), MPI_SUM);
  }
  /* Twice tells or from exclusive or. */
  for (int round = 0; round < 2; ++round) accumulate(&high_bit, 1, MPI_INT64_T, AT(bits_or), MPI_BOR);
  accumulate(&(int64_t){~high_bit}, 1, MPI_INT64_T, AT(bits_and), MPI_BAND);
  accumulate(&(int64_t){high_bit | 1}, 1, MPI_INT64_T, AT(bits_xor), MPI_BXOR);
  accumulate(&(int64_t){-rank}, 1, MPI_INT64_T, AT(minimum), MPI_MIN);
  accumulate(&(uint64_t){rank == 1 ? UINT64_MAX : 1}, 1, MPI_UINT64_T, AT(maximum), MPI_MAX);
  settle(&window);
  if (rank != 0) return;

  const int64_t count = kRounds * ranks, high_bits = ((INT64_C(1) << ranks) - 1) << 32;
  CHECK_EQUAL(words->sum, count * large);
  CHECK_EQUAL(words->sum32, -count);
  CHECK_EQUAL(words->untouched, 0);
  CHECK_EQUAL(words->real * 2, count);
  for (int i = 0; i < kLong; ++i) CHECK_EQUAL(words->array[i], count * i);
  CHECK_EQUAL(words->bits_or, high_bits);
  CHECK_EQUAL(words->bits_and, ~high_bits);
  CHECK_EQUAL(words->bits_xor, high_bits | ranks % 2);
  CHECK_EQUAL(words->minimum, 1 - ranks);
  CHECK_EQUAL(words->maximum, UINT64_MAX);
}

int main(int argc, char** argv) {
  start(MPI_THREAD_SINGLE);
  CHECK_EQUAL(argc, 2);
  window = open_window(argv[1], sizeof(Words));
  Words* words = (Words*)window.bytes;
  words->bits_and = -1;
  MPI_Win_lock_all(0, window.handle);
  settle(&window);
  fetch_from_shared_words(words);
  accumulate_into_shared_words(words);
  MPI_Win_unlock_all(window.handle);
  close_window(&window);
  return finish();
}
