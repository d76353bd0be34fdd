/* BiasedLock: two threads that lock it, each with a seat, and a borrower.
 *
 * Checked: one holder at a time, each ordered after the last; no seat is read before it is made; everybody finishes.
 */

mtype = {
  bias_acquire, seat_light_fence, recheck_acquire, leave_release, grant_release, resign_release,
  withdraw_load_acquire, withdraw_exchange_acquire, withdraw_heavy_fence, vacancy_acquire, lease_acquire,
  mutex_acquire, mutex_release
};

#define SEATS          2
#define ROUNDS(thread) ((thread) == 0 -> 2 : 1)

/* The values of bias_ and held_, and of Seat::taken. */
#define NOBODY          0
#define SEAT_OF(thread) ((thread) + 1)
#define EMPTY           0
#define TAKEN           1
#define PROBE           2

#define BIAS         0
#define HELD         1
#define MUTEX        2
#define STATE(seat)  (2 + (seat))         /* Seat::taken */
#define FIELDS(seat) (2 + SEATS + (seat)) /* Seat::mask and Seat::thread */
#define PLACES       (3 + 2 * SEATS)

#define THREADS        (SEATS + 1)
#define READERS(place) ((place) == MUTEX -> 0 : below(THREADS))

#include "memory.pml"

#define lock_mutex()   atomic { newest(MUTEX) == 0; ACCESS(EXCHANGE, MUTEX, 1, ACQUIRE(mutex_acquire), _) }
#define unlock_mutex() exchange(MUTEX, 0, RELEASE(mutex_release), _)
#define enter(seat)    store(STATE(seat), TAKEN, RELAXED)
#define leave(seat)    store(STATE(seat), EMPTY, RELEASE(leave_release))

#define compare_exchange(place, expected, desired, ordering)                       \
  atomic {                                                                         \
    if                                                                             \
    :: newest(place) == expected -> ACCESS(EXCHANGE, place, desired, ordering, _); \
    :: else                                                                        \
    fi                                                                             \
  }

byte holders;

/* All that the lock guards is as held_ is: plain memory, which each holder reads and writes. */
inline critical_section() {
  atomic { holders++; assert(holders == 1) }
  read(HELD, seat);
  write(HELD, seat);
  holders--
}

/* Seat::admits reads them. */
inline read_fields() {
  if
  :: seat != NOBODY -> read(FIELDS(seat), _)
  :: else
  fi
}

inline grant() {
  write(HELD, seat);
  store(BIAS, seat, RELEASE(grant_release))
}

/* Leaves in `seat` the one that had the bias. */
inline withdraw() {
  load(BIAS, ACQUIRE(withdraw_load_acquire), seat);
  if
  :: seat != NOBODY -> exchange(BIAS, NOBODY, ACQUIRE(withdraw_exchange_acquire), seat)
  :: else
  fi;
  if
  :: seat != NOBODY ->
    if
    :: KEPT(withdraw_heavy_fence) -> interrupt((me + 1) % THREADS); interrupt((me + 2) % THREADS)
    :: else
    fi;
    do
    :: load(STATE(seat), ACQUIRE(vacancy_acquire), seen);
      if
      :: seen != TAKEN -> break
      :: seen == TAKEN && newest(STATE(seat)) != TAKEN
      fi
    od
  :: else
  fi;
  write(HELD, NOBODY)
}

inline try_seat() {
  across_light_fence(seat_light_fence, enter(seat), load(BIAS, ACQUIRE(recheck_acquire), seen));
  if
  :: seen == seat -> goto locked
  :: else -> leave(seat)
  fi
}

inline try_biased() {
  if
  :: load(BIAS, ACQUIRE(bias_acquire), seat); read_fields()
  :: seat == SEAT_OF(me) /* BiasedLock::Released goes straight back to the seat that it left */
  fi;
  if
  :: seat == SEAT_OF(me) -> try_seat()
  :: else
  fi
}

/* The look at the holder that comes before the mutex, in lock_slowly and await_end_of_lease. */
inline probe() {
  load(BIAS, ACQUIRE(lease_acquire), seat);
  read_fields();
  if
  :: seat != NOBODY && seat != SEAT_OF(me) -> compare_exchange(STATE(seat), EMPTY, PROBE, RELAXED) /* is_busy */
  :: else
  fi
}

inline move_into() {
  seat = SEAT_OF(me);
  if
  :: newest(FIELDS(seat)) == 0 -> write(FIELDS(seat), 1) /* seat_of makes it */
  :: else
  fi;
  enter(seat);
  grant();
  unlock_mutex()
}

inline lock_slowly() {
  probe();
  lock_mutex();
  load(BIAS, RELAXED, seat);
  read_fields();
  if
  :: seat == SEAT_OF(me) -> move_into()
  :: else ->
    withdraw();
    if
    :: move_into() /* whatever its streak */
    :: true
    fi
  fi
}

active [SEATS] proctype Caller() {
  byte me = _pid - 1, round, seat, seen;

  begin_thread();
  for (round : 1 .. ROUNDS(me)) {
    try_biased();
    lock_slowly();
locked:
    critical_section();
    if
    :: seat == NOBODY -> unlock_mutex()
    :: seat != NOBODY -> leave(seat)
    :: seat != NOBODY -> compare_exchange(BIAS, seat, NOBODY, RELEASE(resign_release)); leave(seat) /* resign */
    fi
  }
  end_thread()
}

/* BiasedLock::Borrowed */
active proctype Borrower() {
  byte me = SEATS, seat, borrowed, seen;

  begin_thread();
  lock_mutex();
  withdraw();
  borrowed = seat;
  critical_section();
  seat = borrowed;
  if
  :: seat != NOBODY -> grant()
  :: else
  fi;
  unlock_mutex();
  end_thread()
}
