/* Weakly ordered memory, as a process that serves the threads' accesses. README.md gives its rules.
 *
 * Memory is a list of the stores that can still be read, sorted by place and then by age. A view is a set of those
 * stores, one bit each: the ones that its owner knows to be overwritten. A load may return any store that is not in its
 * thread's view.
 *
 * A model defines THREADS, PLACES and READERS(place), a bit for each thread that loads it or uses it plainly. It
 * declares its switches in one mtype, and gives each thread a variable `me`.
 */

/* ---- Orderings. Each names its switch, and vanishes when that is the one weakened. */

mtype weakened;

#define KEPT(name)    (weakened != name)
#define RELAXED       0
#define ACQUIRE(name) (KEPT(name) -> 1 : 0)
#define RELEASE(name) (KEPT(name) -> 2 : 0)
#define TOTAL(name)   (KEPT(name) -> 4 : 0) /* what seq_cst adds to the other two */

/* ---- What threads call. */

#define LOAD     0
#define STORE    1
#define EXCHANGE 2
#define OR       3
#define READ     4
#define WRITE    5
#define FENCE    6
#define EXIT     7

chan request = [0] of { byte, byte, byte, byte, byte }; /* thread, operation, place, operand, ordering */
chan reply = [0] of { byte };

#define ACCESS(operation, place, operand, ordering, result) \
  request ! me, operation, place, operand, ordering; reply ? result

#define load(place, ordering, result)            atomic { ACCESS(LOAD, place, 0, ordering, result) }
#define store(place, value, ordering)            atomic { ACCESS(STORE, place, value, ordering, _) }
#define exchange(place, value, ordering, result) atomic { ACCESS(EXCHANGE, place, value, ordering, result) }
#define fetch_or(place, bits, ordering)          atomic { ACCESS(OR, place, bits, ordering, _) }

/* Plain accesses. One that is not ordered after the last store to its place is a data race, and fails. */
#define read(place, result) atomic { ACCESS(READ, place, 0, RELAXED, result) }
#define write(place, value) atomic { ACCESS(WRITE, place, value, RELAXED, _) }

/* What a heavy fence does to one other thread, wherever that happens to be: each learns all that the other knows. */
#define interrupt(thread) atomic { ACCESS(FENCE, 0, thread, RELAXED, _) }

#define begin_thread() running != 0
#define end_thread()   atomic { ACCESS(EXIT, 0, 0, RELAXED, _) }

/* The newest value, for a guard that stands for spinning: every store is seen in the end. It orders nothing. */
#define newest(place) stored[first[(place) + 1] - 1]

/* A store and then a load, with or without a light fence to keep the compiler from swapping them. */
#define across_light_fence(name, the_store, the_load) \
  if                                                  \
  :: true -> the_store; the_load                      \
  :: !KEPT(name) -> the_load; the_store               \
  fi

/* ---- The memory itself. */

#define CAPACITY 30

byte first[PLACES + 1]; /* a place's stores are first[place] to first[place + 1] - 1 */
byte stored[CAPACITY];
byte running;           /* a bit for each thread */

/* The views of the threads, of the total order of seq_cst accesses, and of what each store releases. */
int views[THREADS + 1 + CAPACITY];
#define view(thread)    views[thread]
#define total_view      views[THREADS]
#define released(index) views[THREADS + 1 + (index)]

#define count             first[PLACES]
#define below(index)      ((1 << (index)) - 1)
#define older_than(index) (below(index) & ~below(first[place]))
#define in(set, index)    (((set) >> (index)) & 1)

hidden int i, gone, carried, dead, unread, race_free, result;

inline observe(index) {
  result = stored[index];
  view(thread) = view(thread) | older_than(index) | (ordering & 1 -> released(index) : 0)
}

/* Adds the place's newest store, at `at`. An atomic update carries on what the store that it read had released. */
inline append(value, inherited) {
  assert(count < CAPACITY);
  carried = inherited;
  at = first[place + 1];
  for (i : 0 .. count - at - 1) {
    stored[count - i] = stored[count - i - 1];
    released(count - i) = released(count - i - 1)
  }
  released(at) = carried;
  for (i : place + 1 .. PLACES) { first[i]++ }
  for (i : 0 .. THREADS + count) { views[i] = views[i] & below(at) | (views[i] & ~below(at)) << 1 }

  stored[at] = value;
  view(thread) = view(thread) | older_than(at);
  released(at) = released(at) | (ordering & 2 -> view(thread) : 0);
  total_view = total_view | (ordering & 4 -> older_than(at) : 0)
}

/* Drops the stores that no thread can read any more, so that equal states look equal. */
inline forget() {
  dead = (operation == WRITE -> older_than(at - 1) : 0); /* the store before it is enough to show a race */
  for (place : 0 .. PLACES - 1) {
    unread = older_than(first[place + 1] - 1);
    for (i : 0 .. THREADS - 1) { unread = unread & (in(READERS(place) & running, i) -> view(i) : unread) }
    dead = dead | unread
  }
  gone = count;
  do
  :: gone == 0 -> break
  :: else ->
    gone--;
    if
    :: in(dead, gone) ->
      for (i : 0 .. THREADS + count) { views[i] = views[i] & below(gone) | views[i] >> 1 & ~below(gone) }
      for (i : gone + 1 .. count - 1) {
        stored[i - 1] = stored[i];
        released(i - 1) = released(i)
      }
      stored[count - 1] = 0;
      released(count - 1) = 0;
      for (i : 1 .. PLACES) { first[i] = first[i] - (first[i] > gone) }
    :: else
    fi
  od
}

/* Every place starts as zero. The switch is read at run time, so that one verifier serves for all of them. */
active proctype Memory() {
  byte thread, operation, place, operand, ordering, at;

  atomic {
    c_code { now.weakened = getenv("WEAKENED") ? atoi(getenv("WEAKENED")) : 0; };
    for (at : 0 .. PLACES) { first[at] = at }
    running = below(THREADS);
    at = 0
  }
end:
  do
  :: atomic {
      request ? thread, operation, place, operand, ordering;
      at = first[place + 1] - 1;
      do
      :: operation == LOAD && at > first[place] && !in(view(thread) | (ordering & 4 -> total_view : 0), at - 1) -> at--
      :: break
      od;
      skip; /* a break cannot land on a d_step */
      d_step {
        assert(operation != LOAD && operation != READ && operation != WRITE || in(READERS(place), thread));
        race_free = operation != READ && operation != WRITE || (older_than(at) & ~view(thread)) == 0;
        assert(race_free);
        if
        :: operation == LOAD || operation == READ -> observe(at)
        :: operation == STORE || operation == WRITE -> append(operand, 0)
        :: operation == EXCHANGE || operation == OR ->
          observe(at);
          operand = operand | (operation == OR -> result : 0);
          append(operand, released(at))
        :: operation == FENCE ->
          view(thread) = view(thread) | view(operand);
          view(operand) = view(thread)
        :: operation == EXIT -> running = running & ~(1 << thread)
        fi;
        printf("thread %d: operation %d on place %d, operand %d, result %d\n", thread, operation, place, operand, result);
        forget();
        thread = 0; operation = 0; place = 0; operand = 0; ordering = 0; at = 0
      }
      reply ! result
    }
  od
}
