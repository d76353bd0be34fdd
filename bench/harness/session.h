// A connected link, with the questions and answers that keep a test's two sides in step.
//
// A Link is the thin adapter to one library: see WeftLink for what each call means.
#pragma once

#include <exception>

#include "../common/pair.h"
#include "../common/payload.h"

namespace bench {

enum MessageId : std::uint8_t { kData, kQuestion, kAnswer, kStop };

template <class Link>
class Session {
 public:
  // `on_data(words)` gets each kData message.
  template <class Handler>
  Session(const Options& options, const Peer& peer, Handler& on_data) : Session(options, peer, Unconnected{}) {
    link_.set_handler(kData, on_data);
    link_.connect(peer_);
  }
  Session(const Options& options, const Peer& peer) : Session(options, peer, Unconnected{}) { link_.connect(peer_); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Neither side closes while the other may still need it.
  ~Session() {
    if (std::uncaught_exceptions() > 0) return;
    if (peer_.leads()) signal(kStop);
    peer_.barrier([this] { link_.progress(); });
  }

  [[nodiscard]] Link& link() { return link_; }

  template <class Condition>
  void progress_until(Condition holds) {
    while (!holds()) link_.progress();
  }

  void send(std::span<const Word> words) {
    progress_until([&] { return link_.try_send(kData, words); });
  }

  // The leader's side: returns when the follower has had every earlier message, and has acted on `question`.
  void ask(Word question) {
    signal(kQuestion, question);
    progress_until([this] { return answer_.take(); });
  }

  // The follower's side: calls `each_turn()` after each progress, and `act(question)` for each question, to the end.
  template <class Act, class Turn>
  void serve(Act act, Turn each_turn) {
    while (!stop_.take()) {
      link_.progress();
      each_turn();
      if (!question_.take()) continue;
      act(question_.word);
      signal(kAnswer);
    }
  }
  template <class Act>
  void serve(Act act) {
    serve(act, [] {});
  }

 private:
  struct Unconnected {};

  // The handler of a one-word message.
  struct Mailbox {
    void operator()(std::span<const Word> message) {
      word = message[0];
      full = true;
    }
    bool take() {
      if (!full) return false;
      full = false;
      return true;
    }

    Word word = 0;
    bool full = false;
  };

  Session(const Options& options, const Peer& peer, Unconnected) : peer_(peer), link_(options) {
    link_.set_handler(kQuestion, question_);
    link_.set_handler(kAnswer, answer_);
    link_.set_handler(kStop, stop_);
  }

  void signal(MessageId id, Word word = 0) {
    progress_until([&] { return link_.try_send_word(id, word); });
  }

  Peer peer_;
  Mailbox question_;
  Mailbox answer_;
  Mailbox stop_;
  Link link_;
};

inline void check_count(Word arrived, Word sent) {
  if (arrived != sent) fail(std::to_string(sent) + " messages were sent, and " + std::to_string(arrived) + " arrived");
}

}  // namespace bench
