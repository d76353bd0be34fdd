/* Tagged messages: sends of any length, which the receiver matches by tag and source, as MPI does. C99.
 * weft.h includes this file.
 *
 * Matching belongs to a worker. A message takes the oldest posted receive that it matches, and a receive the oldest
 * message. Messages sent on one endpoint are matched in the order of their sending, though they may complete in any.
 * Both sides must call progress. The rules at the top of weft.h hold here too.
 */
#ifndef WEFT_TAG_H
#define WEFT_TAG_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C */

/* Messages match only receives of their own space, so libraries that share a worker each get all 64 bits of a tag. */
#define WEFT_TAG_SPACES 4

/* What a message carries beside its data. */
typedef struct weft_envelope {
  uint64_t tag;
  uint64_t immediate; /* Takes no part in matching, and reaches the receiver if `has_immediate` is not zero. */
  uint32_t has_immediate;
  uint32_t space;
} weft_envelope_t;

/* Sends the pieces as one message. After WEFT_OK, or the completion, they are free again: a message longer than
 * max_tag_short may wait for a receive to match it. It takes WEFT_MORE and the _COMPLETE and _BUFFER flags. A flush or
 * a fence waits for a send that is in progress only if that has no completion. */
WEFT_API weft_status_t weft_tag_send(weft_endpoint_t* endpoint, const weft_envelope_t* envelope, const weft_iov_t* iov,
                                     size_t iov_count, unsigned flags, weft_completion_t* completion);

/* Sends at most max_tag_short bytes, and never returns WEFT_IN_PROGRESS. It takes WEFT_MORE and the _BUFFER flags. */
WEFT_API weft_status_t weft_tag_send_short(weft_endpoint_t* endpoint, const weft_envelope_t* envelope, const void* data,
                                           size_t length, unsigned flags);

/* Which messages are wanted. */
typedef struct weft_tag_filter {
  uint64_t tag;
  uint64_t mask; /* The bits of the tag that must be equal: UINT64_MAX for all. */
  /* Null for any source; else only messages from this endpoint's peer, whichever endpoint they come by. If that peer is
   * lost or closes its worker, the receive fails, as does a later receive or probe that finds no message. Closing the
   * endpoint cancels it. */
  weft_endpoint_t* source;
  uint32_t space;
  uint32_t flags; /* None yet. */
} weft_tag_filter_t;

/* Describes a message. Filled by Weft; later versions may add fields at the end. */
typedef struct weft_tag_info {
  weft_envelope_t envelope;
  uint64_t sender; /* The id of the sender's worker. */
  size_t length;   /* As it was sent. */
} weft_tag_info_t;

/* A receive under way. The caller owns it, zeroes it before its first use, and neither moves it nor posts it again
 * until its callback has been called, which happens exactly once for each call that returned WEFT_IN_PROGRESS. With
 * WEFT_ERR_TRUNCATED, the buffer holds the start of a message that was longer. `info` is null if no message was
 * matched, and is valid until the callback returns. */
typedef struct weft_receive weft_receive_t;
struct weft_receive {
  void (*callback)(weft_receive_t* self, weft_status_t status, const weft_tag_info_t* info);
  void* reserved;
};

/* Posts a receive into the pieces. It meets no back-pressure, and returns WEFT_IN_PROGRESS or an error. It takes the
 * _BUFFER flags. */
WEFT_API weft_status_t weft_tag_receive(weft_worker_t* worker, const weft_tag_filter_t* filter, const weft_iov_t* iov,
                                        size_t iov_count, unsigned flags, weft_receive_t* receive);

/* Has a posted receive complete with WEFT_ERR_CANCELED. WEFT_ERR_NOT_FOUND if a message has matched it already. */
WEFT_API weft_status_t weft_tag_cancel(weft_worker_t* worker, weft_receive_t* receive);

/* A message that has arrived, and that no receive has matched. */
typedef struct weft_claim weft_claim_t;

/* Looks for the message that a receive with this filter would take; WEFT_ERR_NOT_FOUND, with no message, if there is
 * none. It does not progress. `info_size` is the sizeof `*info`. Unless `claim` is null, the message is taken out of
 * matching, and waits for weft_tag_receive_claimed. */
WEFT_API weft_status_t weft_tag_probe(weft_worker_t* worker, const weft_tag_filter_t* filter, weft_tag_info_t* info,
                                      size_t info_size, weft_claim_t** claim);

/* Receives a claimed message, as weft_tag_receive would. With a null `receive` it is dropped, which counts for its
 * sender as received: the result is WEFT_OK. Unless the call fails, the claim is gone. Destroying the worker frees
 * those that are left. */
WEFT_API weft_status_t weft_tag_receive_claimed(weft_worker_t* worker, weft_claim_t* claim, const weft_iov_t* iov,
                                                size_t iov_count, unsigned flags, weft_receive_t* receive);

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
