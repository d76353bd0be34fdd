/* A worker's sleep, and how a peer ends it. A lost wake-up leaves a thread blocked for ever, which spin reports. */

bool eventfd;

/* Sleepers::try_arm, ahead of the interface's own checks. */
inline clear_wakeup() { eventfd = false }

inline announce_sleep() { store(ASLEEP, 1, TOTAL(asleep_store)) }

inline sleep() { eventfd }

/* Peer::wake */
inline wake(seen) {
  load(ASLEEP, TOTAL(asleep_load), seen);
  if
  :: seen ->
    exchange(ASLEEP, 0, RELAXED, seen);
    eventfd = eventfd || seen
  :: else
  fi
}
