/* A ring with lazy credit, and a writer that sleeps when it is full.
 *
 * Checked: each record arrives once, in order and whole; nothing is overwritten while it is read; the writer finishes.
 */

mtype = {
  zero_next_header, header_release, header_acquire,
  consumed_release, consumed_acquire, consumed_store, consumed_load,
  waits_store, waits_load, asleep_store, asleep_load
};

/* In words. A record is a header and at most one word, so the slack is one word. */
#define SIZE         4
#define CREDIT_EVERY 2
#define RECORDS      7

#define WORD(offset) (offset)
#define CONSUMED     (SIZE + 1)
#define WRITER_WAITS (SIZE + 2)
#define ASLEEP       (SIZE + 3)
#define PLACES       (SIZE + 4)

#define THREADS        2
#define READERS(place) ((place) == CONSUMED -> 1 : ((place) > CONSUMED -> 2 : 3))

#include "memory.pml"
#include "wake.pml"

#define HEADER(number, length)     ((number) << 1 | (length))
#define PAYLOAD(number)            (100 + (number)) /* not zero, so it could pass for a header */
#define record_end(offset, length) ((offset) + 1 + (length))
#define min(a, b)                  ((a) < (b) -> (a) : (b))

#define has_room()            (record_end(offset, length) < limit)
#define update_limit()        limit = min(SIZE, last_seen + SIZE - lap)
#define load_consumed(result) load(CONSUMED, ACQUIRE(consumed_acquire) | TOTAL(consumed_load), result)

/* ShmInterface::arm and the sleep after it, for as long as ShmLink::wait_is_over is false. */
inline await_credit() {
  do
  :: clear_wakeup();
    announce_sleep();
    store(WRITER_WAITS, 1, TOTAL(waits_store));
    load_consumed(seen);
    if
    :: seen == last_seen -> sleep(); load_consumed(seen)
    :: else
    fi;
    if
    :: seen != last_seen -> break
    :: else
    fi
  od
}

/* RingWriter::reserve and find_room, until there is room. */
inline reserve() {
  do
  :: has_room() -> break
  :: else ->
    load_consumed(last_seen);
    update_limit();
    if
    :: has_room() || record_end(offset, length) >= SIZE && last_seen > lap -> break
    :: else -> await_credit()
    fi
  od
}

/* RingWriter::claim_ahead, which may or may not be due. Claiming the farthest word that it may is the worst case. */
inline claim_ahead() {
  if
  :: limit < SIZE -> load_consumed(last_seen); update_limit()
  :: true
  fi;
  next = (limit == SIZE -> SIZE : limit - 1);
  if
  :: next > offset -> write(WORD(next), 0)
  :: else
  fi
}

/* RingWriter::commit, and write_few, which is the same where there is room to spare. */
inline commit() {
  next = record_end(offset, length);
  if
  :: next >= SIZE -> next = 0; lap = lap + SIZE; update_limit()
  :: else
  fi;
  if
  :: KEPT(zero_next_header) -> write(WORD(next), 0)
  :: else
  fi;
  store(WORD(offset), HEADER(number, length), RELEASE(header_release));
  offset = next;
  claim_ahead()
}

active proctype Writer() {
  byte me = 0, number, length, offset, next, lap, limit = SIZE, last_seen, seen;

  begin_thread();
  for (number : 1 .. RECORDS) {
    select (length : 0 .. 1);
    reserve();
    if
    :: length == 1 -> write(WORD(offset + 1), PAYLOAD(number))
    :: else
    fi;
    commit()
  }
  end_thread()
}

/* ShmLink::wake_writer */
inline wake_writer() {
  load(WRITER_WAITS, TOTAL(waits_load), seen);
  if
  :: seen -> exchange(WRITER_WAITS, 0, RELAXED, seen)
  :: else
  fi;
  if
  :: seen -> wake(seen)
  :: else
  fi
}

/* ShmLink::drain, on a ring that is polled. */
active proctype Reader() {
  byte me = 1, number, header, offset, lap, publish_at = CREDIT_EVERY, seen;

  begin_thread();
  for (number : 1 .. RECORDS) {
    do
    :: load(WORD(offset), ACQUIRE(header_acquire), header); /* RingReader::peek */
      if
      :: header != 0 -> break
      :: header == 0 && newest(WORD(offset)) != 0
      fi
    od;
    assert(header >> 1 == number);
    if
    :: header & 1 -> read(WORD(offset + 1), seen); assert(seen == PAYLOAD(number))
    :: else
    fi;
    /* The real reader stores nothing. Storing the same value marks its last use, which reuse must come after. */
    write(WORD(offset + (header & 1)), (header & 1 -> seen : header));

    offset = record_end(offset, header & 1); /* RingReader::pop */
    if
    :: offset >= publish_at ->
      if
      :: offset >= SIZE -> offset = 0; lap = lap + SIZE
      :: else
      fi;
      store(CONSUMED, lap + offset, RELEASE(consumed_release) | TOTAL(consumed_store)); /* ShmLink::give_credit */
      publish_at = min(SIZE, offset + CREDIT_EVERY);
      wake_writer()
    :: else
    fi
  }
  end_thread()
}
