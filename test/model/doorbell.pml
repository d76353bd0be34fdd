/* A worker that polls some rings, leaves the others to its doorbell, and sleeps; and the peers that write to it.
 *
 * Checked: the worker never sleeps for ever on a record. A ring is reduced to the number of records written to it.
 */

mtype = {
  publish_light_fence, demotion_heavy_fence,
  doorbell_release, doorbell_acquire, doorbell_store, doorbell_load,
  asleep_store, asleep_load
};

#define LINKS         2
#define RECORDS(link) ((link) == 0 -> 2 : 1)

#define RING(link) (link)
#define BELL(link) (LINKS + (link))
#define DOORBELL   (2 * LINKS)
#define ASLEEP     (2 * LINKS + 1)
#define PLACES     (2 * LINKS + 2)

#define THREADS (LINKS + 1)
#define READERS(place) \
  ((place) == ASLEEP -> below(LINKS) : ((place) / LINKS == 1 -> 1 << (place) % LINKS : 1 << LINKS))

#include "memory.pml"
#include "wake.pml"

/* Memory starts as zeros and a ring starts unpolled, so a bell holds the opposite of what it does in the code. */
#define UNPOLLED 0
#define POLLED   1

active [LINKS] proctype Writer() {
  byte me = _pid - 1, number, seen;

  begin_thread();
  for (number : 1 .. RECORDS(me)) {
    /* ShmLink::publish and Endpoint::send_express */
    across_light_fence(publish_light_fence, store(RING(me), number, RELAXED), load(BELL(me), RELAXED, seen));
    if
    :: seen == UNPOLLED -> load(BELL(me), RELAXED, seen) /* ShmLink::notify */
    :: else
    fi;
    if
    :: seen == UNPOLLED -> /* Peer::ring */
      fetch_or(DOORBELL, 1 << me, RELEASE(doorbell_release) | TOTAL(doorbell_store));
      wake(seen)
    :: else
    fi
  }
  end_thread()
}

#define for_links(set) for (link : 0 .. LINKS - 1) { if :: !in(set, link) :: else ->
#define end_links      fi }

#define peek()          load(RING(link), RELAXED, seen)
#define has_input()     (seen > received[link])
#define ring_own_bell() fetch_or(DOORBELL, 1 << link, RELAXED)

/* ShmLink::drain, with a batch of one. */
inline drain() {
  peek();
  drained = has_input();
  received[link] = received[link] + drained
}

inline ring_own_bell_for_input() {
  peek();
  if
  :: has_input() -> ring_own_bell()
  :: else
  fi
}

inline answer_doorbell() {
  exchange(DOORBELL, 0, ACQUIRE(doorbell_acquire), bits);
  for_links(bits & ~polled)
    drain();
    if
    :: polled = polled | 1 << link; store(BELL(link), POLLED, RELAXED) /* whatever its heat */
    :: drained -> ring_own_bell_for_input()
    :: !drained
    fi
  end_links
}

inline poll() {
  for_links(polled) drain() end_links;
  load(DOORBELL, RELAXED, bits);
  if
  :: bits != 0 -> answer_doorbell()
  :: else
  fi
}

inline stop_polling(cold) {
  for_links(cold) store(BELL(link), UNPOLLED, RELAXED) end_links;
  for_links((cold != 0 && KEPT(demotion_heavy_fence) -> below(LINKS) : 0)) interrupt(link) end_links;
  for_links(cold) ring_own_bell_for_input() end_links;
  polled = polled & ~cold
}

/* ShmInterface::arm, and the sleep after it. */
inline arm_and_sleep() {
  clear_wakeup();
  for_links(polled)
    peek();
    if
    :: has_input() -> goto progress_again
    :: else
    fi
  end_links;
  stop_polling(polled);
  announce_sleep();
  load(DOORBELL, TOTAL(doorbell_load), bits);
  if
  :: bits == 0 -> sleep()
  :: else
  fi
}

active proctype Worker() {
  byte me = LINKS, received[LINKS], polled, link, bits, seen;
  bool drained;

  begin_thread();
progress_again:
  poll();
  if
  :: received[0] == RECORDS(0) && received[1] == RECORDS(1) -> end_thread()
  :: else ->
    if
    :: polled & 1 -> stop_polling(1) /* a review, which finds the first ring cold */
    :: arm_and_sleep()
    fi;
    goto progress_again
  fi
}
